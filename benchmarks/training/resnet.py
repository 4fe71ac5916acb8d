"""ResNet-18 with seeded weights, on images of 224 x 224."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .workload import Model, Workload, read_in_pytorch, read_in_tenon

_STATISTICS = ("running_mean", "running_var")


@dataclass(frozen=True)
class ResNet18(Workload):
    batch: int

    optimiser = "sgd"
    learning_rate = 0.001
    max_norm = None
    # Rounding decides the sign of some inputs to ReLU, and so any two f32 programs differ by about
    # 1%. tests/weights/test_resnet18_training.py takes those decisions out, and allows 1e-4.
    gradient_tolerance = 3e-2
    pytorch_settings = ("channels-last", "row-major")
    pytorch_modules = ("torchvision",)

    def write(self, folder: Path) -> None:
        import torch
        import torchvision
        from safetensors.torch import save_file

        torch.manual_seed(0)
        save_file(torchvision.models.resnet18().state_dict(), folder / "weights")
        images, labels = torch.randn(self.batch, 3, 224, 224), torch.randint(1000, (self.batch,))
        save_file({"images": images, "labels": labels}, folder / "data")

    def in_tenon(self, folder: Path) -> Model:
        import tenon

        weights, data = read_in_tenon(folder / "weights"), read_in_tenon(folder / "data")

        def unit(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
            weight = weights[f"{conv}.weight"]
            y = tenon.conv(x, weight, stride=stride, padding=weight.shape[-1] // 2)
            parts = (weights[f"{norm}.{part}"] for part in ("weight", "bias", *_STATISTICS))
            return tenon.batch_norm_training(y, *parts).y

        def block(x: Any, name: str, stride: int) -> Any:
            y = tenon.relu(unit(x, f"{name}.conv1", f"{name}.bn1", stride))
            y = unit(y, f"{name}.conv2", f"{name}.bn2")
            if stride > 1:
                x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            return tenon.relu(x + y)

        def loss(images: Any, labels: Any) -> Any:
            x = tenon.relu(unit(images, "conv1", "bn1", 2))
            x = tenon.max_pool(x, kernel=3, stride=2, padding=1)
            for stage in range(1, 5):
                x = block(block(x, f"layer{stage}.0", min(stage, 2)), f"layer{stage}.1", 1)
            features = tenon.flatten(tenon.global_avg_pool(x))
            logits = tenon.linear(features, weights["fc.weight"], weights["fc.bias"])
            return tenon.cross_entropy(logits, labels)

        trained = {name: x for name, x in weights.items() if name.endswith(("weight", "bias"))}
        return Model(loss, trained, (data["images"], data["labels"]))

    def in_pytorch(self, folder: Path, setting: str) -> Model:
        import torch
        import torchvision

        layout = torch.channels_last if setting == "channels-last" else torch.contiguous_format
        net = torchvision.models.resnet18().to(memory_format=layout)
        net.load_state_dict(read_in_pytorch(folder / "weights"))
        data = read_in_pytorch(folder / "data")
        return Model(
            lambda images, labels: torch.nn.functional.cross_entropy(net(images), labels),
            dict(net.named_parameters()),
            (data["images"].contiguous(memory_format=layout), data["labels"]),
        )


WORKLOADS = {"resnet18": ResNet18(batch=16)}
