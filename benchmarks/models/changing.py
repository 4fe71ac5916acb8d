"""Compares Tenon with other runtimes on work whose shapes change from call to call."""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import machine
from .compare import positive
from .runtimes import ORACLE, RUNTIMES, TENON, Outputs
from .worker import Worker
from .workloads import WORKLOADS, Drive, Workload
from .zoo import Arrays

_TURN_RUNS = 10

TOLERANCES = {False: 2e-3, True: 0.35}
"""Of the distance from ONNX Runtime's outputs over their length, by whether they are quantised."""
STATIC_TOLERANCE = 0.15
"""Of the median distance. In the worst run of a statically quantised transformer, ONNX Runtime
differs from itself at another optimisation level by more than the output's length."""


@dataclass(frozen=True)
class Job:
    drive: Drive
    threads: int


class Driver:
    """The state inside a worker."""

    def __init__(self, name: str, job: Job, path: Path) -> None:
        self._job = job
        runtime = RUNTIMES[name]
        __import__(runtime.module)
        self._idle_bytes = machine.resident_bytes()
        self._session = runtime.session(path, job.threads)
        self._outputs: Iterator[NDArray[Any]] = iter(())
        self._seconds = 0.0

    def _timed(self, inputs: Arrays) -> Outputs:
        begin = time.perf_counter()
        outputs = self._session(inputs)
        self._seconds += time.perf_counter() - begin
        return outputs

    def begin(self, seed: int) -> None:
        """Starts a pass."""
        self._outputs = self._job.drive(self._timed, np.random.default_rng(seed))

    def warm_up(self) -> None:
        """Runs a pass whose shapes no later one is made to repeat."""
        self.begin(0)
        machine.separate_threads(lambda: self.turn(_TURN_RUNS), self._job.threads)
        self.turn(sys.maxsize)

    def turn(self, runs: int) -> tuple[float, list[NDArray[Any]]]:
        """Returns the time and the outputs of the pass's next runs, of which there may be fewer."""
        self._seconds = 0
        outputs = [np.array(y) for _, y in zip(range(runs), self._outputs, strict=False)]
        return self._seconds, outputs

    def held_bytes(self) -> int:
        """Returns the memory that the process has gained since it imported the runtime."""
        return machine.resident_bytes() - self._idle_bytes


@dataclass
class Figures:
    """One runtime's, on one workload."""

    seconds: list[float] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    held_bytes: int = 0


def distance(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """Returns the length of the difference over that of `theirs`; infinity if there is none."""
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.nan_to_num(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs), nan=np.inf))


def measure(job: Job, names: Sequence[str], path: Path, passes: int) -> dict[str, Figures]:
    """Takes the runtimes through each pass in short turns, so that drift reaches them all."""
    figures = {name: Figures() for name in names}
    with ExitStack() as stack:
        workers = {}
        for name in names:
            workers[name] = stack.enter_context(closing(Worker(name, job, path, Driver)))
            workers[name].call(Driver.warm_up)
        for seed in range(1, passes + 1):
            for name, worker in workers.items():
                worker.call(Driver.begin, seed)
                figures[name].seconds.append(0)
            while True:
                turns = {
                    name: worker.call(Driver.turn, _TURN_RUNS) for name, worker in workers.items()
                }
                expected = turns[ORACLE][1]
                if not expected:
                    break
                for name, (seconds, outputs) in turns.items():
                    figures[name].seconds[-1] += seconds
                    figures[name].distances += map(distance, outputs, expected)
        for name, worker in workers.items():
            figures[name].held_bytes = worker.call(Driver.held_bytes)
    return figures


def is_wrong(workload: Workload, figures: Figures) -> bool:
    worst = max(figures.distances)
    if workload.is_static:
        return worst == np.inf or statistics.median(figures.distances) > STATIC_TOLERANCE
    return worst > TOLERANCES[workload.is_quantized]


def over_tenon(all_figures: dict[str, Figures], name: str) -> float:
    """Returns the median, over the passes, of a runtime's time over Tenon's."""
    pairs = zip(all_figures[name].seconds, all_figures[TENON].seconds, strict=True)
    return statistics.median(theirs / ours for theirs, ours in pairs)


def rows(workload: Workload, all_figures: dict[str, Figures]) -> Iterator[str]:
    """Yields a row of the table for each runtime. A wrong answer has no time."""
    for name, figures in all_figures.items():
        ratio = over_tenon(all_figures, name)
        times = f"{1e3 * statistics.median(figures.seconds):.0f} | {ratio:.2f}"
        yield (
            f"| {workload.description} | {name} | "
            f"{'wrong answer | ' if is_wrong(workload, figures) else times} | "
            f"{figures.held_bytes / 2**20:.0f} | {statistics.median(figures.distances):.1e} | "
            f"{max(figures.distances):.1e} |"
        )


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the table, and returns 1 if any contestant gave a wrong answer."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.changing", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    peers = ("openvino", "baseline")
    add("--peers", nargs="*", choices=peers, default=peers[:1], help=f"beside {ORACLE}")
    add("--threads", type=positive, default=2, metavar="N")
    add("--passes", type=positive, default=5, metavar="N", help="each has shapes of its own")
    add("--folder", type=Path, default=Path("build/models"), help="where exported models are kept")
    options = parser.parse_args(arguments)
    # Exporting comes first, so that none of its threads is still busy when timing starts.
    paths = {name: WORKLOADS[name].file(options.folder) for name in options.workloads}

    print(f"{machine.cpu_name()}, {options.threads} threads\n")
    print("| Work | Runtime | ms a pass | Over Tenon's | MiB held | Median distance | Worst |")
    print("|---|---|--:|--:|--:|--:|--:|")
    failed, ratios = False, []
    for name, path in paths.items():
        job = Job(WORKLOADS[name].drive, options.threads)
        figures = measure(job, [TENON, ORACLE, *options.peers], path, options.passes)
        print(*rows(WORKLOADS[name], figures), sep="\n", flush=True)
        failed |= any(is_wrong(WORKLOADS[name], each) for each in figures.values())
        ratios.append(over_tenon(figures, ORACLE))
    if not failed:
        print(f"\nGeometric mean of {ORACLE} over Tenon: {statistics.geometric_mean(ratios):.2f}")
    return int(failed)


if __name__ == "__main__":
    from . import changing  # Workers must find its classes under the module's own name.

    sys.exit(changing.main())
