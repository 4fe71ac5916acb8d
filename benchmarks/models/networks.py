"""The zoo's networks as PyTorch modules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .zoo import Model


def _double_conv(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _small_convolutions() -> nn.Module:
    """Twenty layers so small that the threads meet every few tens of microseconds."""
    layers = [nn.AvgPool2d(8), nn.Conv2d(3, 32, 1)]
    for _ in range(20):
        layers += [nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU()]
    return nn.Sequential(*layers)


def _hifigan() -> nn.Module:
    """The vocoder of SpeechT5, from frames of 80 mel bands to 256 samples each."""
    import transformers

    net: nn.Module = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig())
    return net


class UNet(nn.Module):  # type: ignore[misc, unused-ignore]
    """A padded U-Net with batch norm: four poolings, 32 to 512 channels, two classes."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.encoders = nn.ModuleList(map(_double_conv, (3, *widths), widths))
        self.bottom = _double_conv(widths[-1], 2 * widths[-1])
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[::-1])
        self.decoders = nn.ModuleList(_double_conv(2 * w, w) for w in widths[::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encoder in self.encoders:
            skips.append(encoder(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(torch.cat([skips.pop(), up(x)], 1))
        logits: Tensor = self.head(x)
        return logits


class Transformer(nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives a transformers model positional inputs and a tuple of outputs."""

    def __init__(self, model: Model) -> None:
        import transformers

        super().__init__()
        net = getattr(transformers, model.loader).from_pretrained(model.source)
        self.net = net.get_encoder() if net.config.model_type == "whisper" else net
        self.inputs = tuple(model.inputs()) if model.kind == "text" else (net.main_input_name,)
        self.outputs = model.outputs
        # A weight norm would be computed again in each run, and cannot be pickled.
        for layer in list(self.net.modules()):
            if parametrize.is_parametrized(layer, "weight"):
                parametrize.remove_parametrizations(layer, "weight")
                layer._load_state_dict_pre_hooks.clear()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.net(**dict(zip(self.inputs, inputs, strict=True)))
        return tuple(result[name] for name in self.outputs)


class Detector(nn.Module):  # type: ignore[misc, unused-ignore]
    """A detector of torchvision up to the scores and boxes of all anchors."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        net: Any = self.net
        result = net.head(list(net.backbone(x).values()))
        return result["cls_logits"], result["bbox_regression"]


class Segmenter(nn.Module):  # type: ignore[misc, unused-ignore]
    """A segmentation network of torchvision, with a tensor for a result."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(x)["out"]
        return logits


def _from_torchvision(name: str) -> nn.Module:
    from torchvision import models

    for package, wrapper in ((models.detection, Detector), (models.segmentation, Segmenter)):
        if name in models.list_models(package):
            return wrapper(models.get_model(name, weights_backbone=None))
    net: nn.Module = models.get_model(name)
    return net


def _seed_weights(net: nn.Module, model: Model) -> None:
    """Gives every layer a visible effect, which the default initial values do not."""
    net.eval()
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                layer.bias.normal_(0, 0.05)
        elif isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        elif isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            layer.weight.uniform_(0.5, 1)
            # A positive shift keeps a deep random network from amplifying rounding errors.
            layer.bias.normal_(0.3, 0.2)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    for name, parameter in net.named_parameters():
        if name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.4)
    if any(layer.training for layer in net.modules()):
        net(*example(model, batch=8, seed=1))  # Sets the running statistics.


def example(model: Model, batch: int, length: int = 128, seed: int = 0) -> tuple[Tensor, ...]:
    """Returns the model's seeded inputs as positional arguments."""
    return tuple(map(torch.from_numpy, model.inputs(batch, length, seed).values()))


def build(model: Model) -> nn.Module:
    """Returns the network in evaluation mode, downloading its weights if they are trained."""
    torch.manual_seed(0)
    net: nn.Module
    if model.library == "transformers":
        net = Transformer(model)
    elif model.library == "timm":
        import timm

        net = timm.create_model(model.source, pretrained=True)
    else:
        local: dict[str, Callable[[], nn.Module]] = {
            "unet": UNet,
            "small-convs": _small_convolutions,
            "hifigan": _hifigan,
        }
        is_local = model.library == "local"
        net = local[model.source]() if is_local else _from_torchvision(model.source)
        with torch.no_grad():
            _seed_weights(net, model)
    return net.eval()
