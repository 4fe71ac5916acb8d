"""Times one training step of ResNet-18 in Tenon and in PyTorch.

    python -m benchmarks.models.training build/bench/examples/train_resnet

Each contestant has a process of its own and the same weights and data. They take turns step by
step, and their losses must agree.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from . import machine
from .compare import positive
from .runtimes import PyTorch

WARM_UP_STEPS = 2
LEARNING_RATE = 0.001
# Longer than an OpenMP runtime's threads spin before they sleep.
PAUSE_SECONDS = 0.25


def _write_problem(folder: Path, batch: int) -> None:
    import torch
    import torchvision
    from safetensors.torch import save_file

    torch.manual_seed(0)
    save_file(torchvision.models.resnet18().state_dict(), folder / "weights")
    data = {"images": torch.randn(batch, 3, 224, 224), "labels": torch.randint(1000, (batch,))}
    save_file(data, folder / "data")


def _work(folder: Path, layout_name: str, precision: str) -> None:
    """Takes a step in PyTorch for each line of input, and reports as Tenon's example does."""
    import torch
    import torchvision
    from safetensors.torch import load_file

    torch.optim.SGD([torch.zeros(1)]).step()  # The first optimiser imports much more.
    machine.reset_peak_resident_bytes()
    imported = machine.peak_resident_bytes()
    layout = getattr(torch, layout_name)
    net = torchvision.models.resnet18().to(memory_format=layout)
    net.load_state_dict(load_file(folder / "weights"))
    data = load_file(folder / "data")
    images, labels = data.pop("images").clone(memory_format=layout), data.pop("labels").clone()
    optimiser = torch.optim.SGD(net.parameters(), LEARNING_RATE, momentum=0.9, fused=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(net(images), labels)
        torch.autograd.backward(loss)
        optimiser.step()
        milliseconds = (time.perf_counter() - start) * 1e3
        print(f"loss {loss.item()}, {milliseconds} ms, {imported} imported", flush=True)


@dataclass
class Contestant:
    """A process that takes a step when it is given a line."""

    name: str
    process: subprocess.Popen[str]
    reports: list[str] = field(default_factory=list)

    def step(self) -> None:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        self.reports.append(self.process.stdout.readline())
        if not self.reports[-1]:
            raise SystemExit(f"{self.name} has stopped")

    def figures(self, pattern: str) -> list[float]:
        """Returns the number that `pattern` captures in each step's report."""
        return [float(number) for number in re.findall(pattern, "".join(self.reports))]

    def milliseconds(self) -> list[float]:
        return self.figures(r"(\S+) ms")[WARM_UP_STEPS:]

    def peak_bytes(self) -> float:
        """Returns its most resident memory, without what importing PyTorch took."""
        imported = max(self.figures(r"(\d+) imported"), default=0)
        return machine.peak_resident_bytes(self.process.pid) - imported


def _start(options: argparse.Namespace, folder: Path) -> list[Contestant]:
    def start(name: str, command: list[str], variables: dict[str, str]) -> Contestant:
        environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)} | variables
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)
        return Contestant(name, process)

    tenon = [options.example, f"{folder}/weights", f"{folder}/data", "--paced"]
    tenon += ["--steps", str(2**31 - 2), "--learning-rate", str(LEARNING_RATE)]
    tenon += ["--bf16"] if options.precision == "bf16" else []
    contestants = [start("Tenon", [*tenon, "--threads", str(options.threads)], {})]
    for name, layout in (("channels-last", "channels_last"), ("row-major", "contiguous_format")):
        command = [sys.executable, "-m", __spec__.name, "--worker", str(folder), layout]
        command.append(options.precision)
        contestants.append(start(f"PyTorch, {name}", command, {}))
        kept = PyTorch().environment()
        contestants.append(start(f"PyTorch, {name}, malloc keeps its memory", command, kept))
    return contestants


def _report(contestants: list[Contestant]) -> None:
    tenon = contestants[0]
    print("| Contestant | ms per step | Range | Tenon's speed against it | Peak MB |")
    print("|---|---|---|---|---|")
    for one in contestants:
        for loss, own in zip(*(c.figures(r"loss (\S+),") for c in (one, tenon)), strict=True):
            if not math.isclose(loss, own, rel_tol=0.01, abs_tol=0.01):
                raise SystemExit(f"{one.name} has loss {loss}, but Tenon has {own}")
        times = one.milliseconds()
        speed = statistics.median(a / b for a, b in zip(times, tenon.milliseconds(), strict=True))
        print(
            f"| {one.name} | {statistics.median(times):.0f} | {min(times):.0f}-{max(times):.0f} "
            f"| {speed:.2f}x | {one.peak_bytes() / 1e6:.0f} |"
        )
    print(f"Tenon's cache misses after step 1: {sum(tenon.figures(r'([0-9]+) cache')[1:]):.0f}")


def main() -> None:
    if sys.argv[1:2] == ["--worker"]:
        _work(Path(sys.argv[2]), sys.argv[3], sys.argv[4])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="Tenon's train_resnet program")
    parser.add_argument("--batch", type=positive, default=16)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--steps", type=positive, default=5, help="timed after two to warm up")
    parser.add_argument("--precision", choices=("f32", "bf16"), default="f32")
    options = parser.parse_args()
    print(f"{machine.cpu_name()}, batch {options.batch}, {options.threads} threads")
    with tempfile.TemporaryDirectory() as folder:
        _write_problem(Path(folder), options.batch)
        contestants = _start(options, Path(folder))
        try:
            for _ in range(WARM_UP_STEPS + options.steps):
                for contestant in contestants:
                    contestant.step()
                    time.sleep(PAUSE_SECONDS)
            _report(contestants)
        finally:
            for contestant in contestants:
                contestant.process.kill()
                contestant.process.wait()


if __name__ == "__main__":
    main()
