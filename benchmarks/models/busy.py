"""Times models while other processes keep the cores busy, and holds Tenon to its targets."""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from . import contest, export, machine
from .compare import positive
from .runtimes import ORACLE, RUNTIMES, TENON, Case
from .worker import Contestant, Worker
from .zoo import MODELS

MOST_OVER_ONE_THREAD = 1.5
_ROUNDS = 5


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    """Keeps `count` processes computing, which end with this one at the latest."""
    program = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(99999))"
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", program]))
            stack.callback(process.kill)
        yield


def _start(name: str, case: Case, folder: Path, stack: ExitStack) -> Worker:
    worker = stack.enter_context(closing(Worker(name, case, RUNTIMES[name].file(case, folder))))
    worker.call(Contestant.load_openmp)
    worker.call(Contestant.start)
    return worker


def _mean_times(workers: Sequence[Worker], seconds: float) -> list[float]:
    """Returns each one's median over turns of its mean run, which counts the stalled runs too."""
    means: list[list[float]] = [[] for _ in workers]
    for _ in range(_ROUNDS):
        for own, worker in zip(means, workers, strict=True):
            own.append(statistics.mean(worker.call(Contestant.turn, seconds / _ROUNDS)))
    return list(map(statistics.median, means))


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the table, and returns 1 if an answer was wrong or a target missed."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.busy", description=__doc__)
    export.add_options(parser)
    add = parser.add_argument
    add("--busy", nargs="+", type=int, default=[1, 2, 3, 4], metavar="N", help="other processes")
    add("--threads", type=positive, default=2, metavar="N")
    add("--seconds", type=float, default=2.0, help="time budget per row and contestant")
    parser.set_defaults(models=["small-convs", "mobilenet-v2", "resnet50", "minilm"])
    options = parser.parse_args(arguments)

    print(f"{machine.cpu_name()}, {options.threads} threads, ms\n")
    print("| Model | Busy | One thread | Tenon | ONNX Runtime | Over one thread | Speed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    status = 0
    for name in options.models:
        entries = [(TENON, 1), (TENON, options.threads), (ORACLE, options.threads)]
        with ExitStack() as stack:
            workers = [
                _start(runtime, Case(MODELS[name], threads=threads), options.folder, stack)
                for runtime, threads in entries
            ]
            for count in options.busy:
                with busy_processes(count):
                    one, ours, theirs = _mean_times(workers, options.seconds)
                    *answers, expected = (worker.call(Contestant.outputs) for worker in workers)
                error = max(contest.difference(answer, expected) for answer in answers)
                note = " (wrong answer)" if error > contest.TOLERANCES["f32"] else ""
                if ours > min(MOST_OVER_ONE_THREAD * one, theirs):
                    note += " (missed)"
                status |= bool(note)
                times = " | ".join(f"{1000 * time:.2f}" for time in (one, ours, theirs))
                ratios = f"{ours / one:.2f} | {theirs / ours:.2f}"
                print(f"| {name} | {count} | {times} | {ratios}{note} |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
