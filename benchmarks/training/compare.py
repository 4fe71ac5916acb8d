"""Times training steps in Tenon and in PyTorch.

Each contestant has a process of its own and the same weights and data. They take turns, and their
losses and first gradients must agree with those of eager PyTorch.
"""

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.models import machine
from benchmarks.models.compare import positive
from benchmarks.models.worker import ContestantError, Worker

from . import gpt, imported, lora, recurrent, resnet
from .trainers import TRAINERS, Entrant, Trainer
from .workload import Workload

WORKLOADS: dict[str, Workload] = {
    **resnet.WORKLOADS,
    **gpt.WORKLOADS,
    **imported.WORKLOADS,
    **recurrent.WORKLOADS,
    **lora.WORKLOADS,
}

CONTESTANTS = {
    "tenon": ("tenon", False),
    "tenon-compiled": ("tenon", True),
    "torch-compile": ("pytorch", True),
}
"""The library of each, and whether it compiles. Eager PyTorch always takes part."""

_LOSS_TOLERANCE = 0.01
# A gradient that is zero in exact arithmetic, such as that of a key's bias, is all rounding. So
# none counts as smaller than this share of the joint norm.
_LEAST_SHARE = 1e-4


@dataclass
class Figures:
    """What was measured of one entrant."""

    entrant: Entrant
    seconds: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    gradient_error: float = 0
    profile: str = ""

    @property
    def is_baseline(self) -> bool:
        return self.entrant.library == "pytorch" and not self.entrant.compiled


def gradient_error(path: Path, expected_path: Path) -> float:
    """Returns the largest error of a gradient over its norm; infinity if they do not compare."""
    with np.load(path) as found, np.load(expected_path) as expected:
        if set(found) != set(expected):
            return math.inf
        pairs = []
        for name in expected:
            ours, theirs = found[name], expected[name].astype(np.float64)
            if ours.shape != theirs.shape:
                return math.inf
            pairs.append((float(np.linalg.norm(ours - theirs)), float(np.linalg.norm(theirs))))
    least = _LEAST_SHARE * math.hypot(*(norm for _, norm in pairs))
    errors = [error / max(norm, least) for error, norm in pairs]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def entrants_of(workload: Workload, options: argparse.Namespace) -> list[Entrant]:
    """Lists eager PyTorch first."""
    return [
        Entrant(workload, library, compiled, setting, options.threads, options.precision)
        for library, compiled in [
            ("pytorch", False),
            *map(CONTESTANTS.__getitem__, options.against),
        ]
        for setting in (workload.pytorch_settings if library == "pytorch" else ("",))
    ]


def measure(entrants: Sequence[Entrant], steps: int, profile: bool = False) -> list[Figures]:
    """Times `steps` of each entrant, and holds its gradients to those of the first."""
    results = [Figures(entrant) for entrant in entrants]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        entrants[0].workload.write(folder)
        workers = [
            stack.enter_context(closing(Worker(one.library, one, folder, TRAINERS[one.library])))
            for one in entrants
        ]
        for worker in workers:
            worker.call(Trainer.start)
        for _ in range(steps):
            for figures, worker in zip(results, workers, strict=True):
                figures.seconds.append(worker.call(Trainer.turn))
        expected = folder / "expected_gradients.npz"
        for figures, worker in zip(results, workers, strict=True):
            figures.losses = worker.call(Trainer.losses)
            figures.peak_bytes = worker.call(Trainer.peak_bytes)
            if profile and figures.entrant.library == "tenon":
                figures.profile = worker.call(Trainer.profile)
            path = expected if figures is results[0] else folder / "gradients.npz"
            worker.call(Trainer.save_first_gradients, path)
            if path != expected:
                figures.gradient_error = gradient_error(path, expected)
    return results


def disagreements(results: Sequence[Figures]) -> list[str]:
    """Says who differs from the first entrant. In bf16 only losses are held to it."""
    found = []
    for figures in results[1:]:
        entrant = figures.entrant
        for loss, expected in zip(figures.losses, results[0].losses, strict=True):
            if not math.isclose(loss, expected, rel_tol=_LOSS_TOLERANCE, abs_tol=_LOSS_TOLERANCE):
                found.append(f"{entrant.label} has loss {loss}, but PyTorch has {expected}")
                break
        error = figures.gradient_error
        if entrant.precision == "f32" and error > entrant.workload.gradient_tolerance:
            found.append(f"{entrant.label} has a gradient that is off by {error:.1e} of its norm")
    return found


def table(results: Sequence[Figures]) -> str:
    """A speed is the median of the ratios to the fastest eager PyTorch, turn by turn."""
    best = min(
        (figures.seconds for figures in results if figures.is_baseline), key=statistics.median
    )
    lines = ["| Contestant | ms per step | Range | Speed | Peak MB | Gradient error |"]
    lines.append("|---|--:|--:|--:|--:|--:|")
    for figures in results:
        times = [1e3 * seconds for seconds in figures.seconds]
        speed = statistics.median(a / b for a, b in zip(best, figures.seconds, strict=True))
        error = "" if figures is results[0] else f"{figures.gradient_error:.1e}"
        lines.append(
            f"| {figures.entrant.label} | {statistics.median(times):.1f} "
            f"| {min(times):.1f}-{max(times):.1f} | {speed:.2f}x "
            f"| {figures.peak_bytes / 1e6:.0f} | {error} |"
        )
    return "\n".join(lines)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.compare", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)}; all by default")
    usual = ["tenon", "tenon-compiled"]
    add("--against", nargs="+", choices=CONTESTANTS, default=usual, help="who meets eager PyTorch")
    add("--threads", type=positive, default=2)
    add("--steps", type=positive, default=7, help="the timed steps of each contestant")
    add("--precision", choices=("f32", "bf16"), default="f32")
    add("--profile", action="store_true", help="list the operators of five steps of Tenon")
    options = parser.parse_args(arguments)
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload {name}, only {', '.join(WORKLOADS)}")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    print(f"{machine.cpu_name()}, {options.threads} threads, {options.precision}")
    failed = False
    for name in options.workloads or WORKLOADS:
        print(f"\n{name}\n", flush=True)
        try:
            results = measure(entrants_of(WORKLOADS[name], options), options.steps, options.profile)
        except ContestantError as error:
            problems = [str(error)]
        else:
            problems = disagreements(results)
            print(table(results), *(each.profile for each in results if each.profile), sep="\n\n")
        for problem in problems:
            print(f"FAILED: {problem}")
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
