"""Five SGD steps of ResNet-18 follow those of torchvision's model, with f64 as the truth.

Among this many inputs to ReLU, a few lie so near zero that rounding decides their sign,
and such signs move gradients by up to 1%. Any two f32 programs may differ by that much. So the
gradients are held to an f64 pass that takes Tenon's side of each kink, which leaves only rounding,
and Tenon's side may differ from f64's own only within rounding of the kink.
"""

import copy
import os
import re
import subprocess

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch.nn import functional

STEPS = 5
LEARNING_RATE = 1e-4
# Twenty layers of Winograd tiles, each good to about 1e-5 of its largest output, add up to this.
ROUNDING = 1e-4


class Replay(torch.nn.Module):
    """Stands for every ReLU of a network and for its max pool, with recorded decisions."""

    def __init__(self, recorded):
        super().__init__()
        self.recorded, self.calls = recorded, 0

    def forward(self, x):
        y = self.recorded[f"relu.{self.calls}"]
        self.calls += 1
        assert (x.relu() - y).abs().max() < ROUNDING * y.max()
        return x * (y > 0)

    def pool(self, x):
        _, chosen = functional.max_pool2d(self.recorded["relu.0"], 3, 2, 1, return_indices=True)
        return x.flatten(2).gather(2, chosen.flatten(2)).view(chosen.shape)


def exact_gradients(network, images, labels, recorded):
    network, replay = copy.deepcopy(network).double(), Replay(recorded)
    for module in list(network.modules()):
        if hasattr(module, "relu"):
            module.relu = replay
    network.maxpool.forward = replay.pool
    functional.cross_entropy(network(images.double()), labels).backward()
    return {name: parameter.grad for name, parameter in network.named_parameters()}


def losses_in(dtype, network, images, labels):
    network = copy.deepcopy(network).to(dtype)
    optimiser = torch.optim.SGD(network.parameters(), LEARNING_RATE, momentum=0.9)
    losses = []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = functional.cross_entropy(network(images.to(dtype)), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return np.array(losses)


@pytest.fixture(scope="module")
def problem():
    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=10)
    return network, torch.randn(4, 3, 64, 64), torch.randint(10, (4,))


@pytest.fixture(scope="module")
def pytorch_losses(problem):
    return [losses_in(dtype, *problem) for dtype in (torch.float64, torch.float32)]


@pytest.mark.parametrize("backend", ["auto", "onednn", "native"])
def test_losses_and_gradients_follow_pytorch(problem, pytorch_losses, tmp_path, backend):
    network, images, labels = problem
    save_file(network.state_dict(), tmp_path / "weights")
    save_file({"images": images, "labels": labels}, tmp_path / "data")
    command = [os.environ["TENON_TRAIN_RESNET"], tmp_path / "weights", tmp_path / "data"]
    command += ["--steps", str(STEPS), "--learning-rate", str(LEARNING_RATE)]
    command += ["--save-first-step", tmp_path / "step"]
    output = subprocess.check_output(
        command, env=os.environ | {"TENON_BACKEND": backend}, text=True
    )
    assert re.findall(r"(\d+) cache misses", output)[1:] == ["0"] * (STEPS - 1)

    # Kinks move the fall of the loss less than they move any one gradient.
    losses = np.array(re.findall(r"loss (\S+),", output), dtype=float)
    for expected in pytorch_losses:
        fall = expected[0] - expected
        assert fall[-1] > 1
        np.testing.assert_array_less(np.abs(losses - expected), 1e-5 + 2e-3 * fall)

    recorded = load_file(tmp_path / "step")
    errors = {
        name: ((recorded[name] - exact).norm() / exact.norm()).item()
        for name, exact in exact_gradients(*problem, recorded).items()
    }
    print(f"{backend}: gradients within {max(errors.values()):.1e} of their norm")
    assert [name for name, error in errors.items() if not error < ROUNDING] == []
