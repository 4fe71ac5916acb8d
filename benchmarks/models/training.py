"""Times one PyTorch training step of ResNet-18, the baseline for Tenon's training benchmark."""

import argparse
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from . import machine
from .compare import positive
from .runtimes import PyTorch
from .worker import time_runs
from .zoo import MODELS


def _measure(layout_name: str, batch: int, threads: int, steps: int) -> tuple[float, int]:
    """Returns the median seconds of a warm step, and the peak bytes beyond the imports."""
    import torch
    import torchvision

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    machine.reset_peak_resident_bytes()
    imported = machine.peak_resident_bytes()
    layout = getattr(torch, layout_name)
    net = torchvision.models.resnet18().to(memory_format=layout)
    optimiser = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    images = torch.from_numpy(MODELS["resnet18"].inputs(batch)["x"]).to(memory_format=layout)
    labels = torch.randint(1000, (batch,))

    def step() -> None:
        optimiser.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(net(images), labels))
        optimiser.step()

    durations = time_runs(step, 0, at_least=2 + steps)[2:]
    return statistics.median(durations), machine.peak_resident_bytes() - imported


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=positive, default=16)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--steps", type=positive, default=5, help="timed after two to warm up")
    parser.add_argument("--keep-memory", action="store_true", help="stop malloc from trimming")
    options = parser.parse_args()
    if options.keep_memory:
        os.environ.update(PyTorch().environment())
    print(f"{machine.cpu_name()}, batch {options.batch}, {options.threads} threads")
    for layout in ("channels_last", "contiguous_format"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            task = process.submit(_measure, layout, options.batch, options.threads, options.steps)
            seconds, peak = task.result()
        print(f"{layout}: {seconds * 1e3:.0f} ms a step, peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
