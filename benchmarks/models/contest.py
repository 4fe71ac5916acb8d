"""Times several runtimes on one case, in turns, and checks their answers."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .flops import count_flops
from .runtimes import ORACLE, RUNTIMES, TENON, Case, Outputs
from .worker import Contestant, ContestantError, Worker

TOLERANCES = {"f32": 1e-4, "bf16": 5e-2, "int8": 0.25}
"""The largest difference from ONNX Runtime, as a share of its largest output."""

_TURN_SECONDS = 0.2
_FEWEST_ROUNDS = 3


@dataclass
class Entry:
    """One runtime's figures for one case."""

    runtime: str
    precision: str
    version: str = ""
    setting: str = ""
    run_seconds: list[float] = field(default_factory=list)
    first_result_seconds: float | None = None
    peak_bytes: int | None = None
    difference: float | None = None
    declined: str | None = None
    failure: str | None = None

    @property
    def median(self) -> float | None:
        """The median run in seconds. A wrong answer has no time."""
        return (
            statistics.median(self.run_seconds) if self.run_seconds and not self.failure else None
        )


@dataclass
class Result:
    """All the figures for one case."""

    case: Case
    flops: int
    entries: list[Entry]

    def speed(self, entry: Entry) -> float | None:
        """Returns the fastest peer's time divided by this entry's."""
        peers = [peer.median for peer in self.entries if peer.runtime != TENON and peer.median]
        return min(peers) / entry.median if peers and entry.median else None

    def share(self, entry: Entry, peak: float | None) -> float | None:
        """Returns the share of the FMA peak that the entry's speed amounts to."""
        return self.flops / entry.median / peak if peak and entry.median else None


def difference(outputs: Outputs, expected: Outputs) -> float:
    """Returns the worst error relative to an output's largest value; infinity if none applies."""
    if [output.shape for output in outputs] != [output.shape for output in expected]:
        return math.inf
    errors = [
        float(np.abs(ours - theirs).max()) / (float(np.abs(theirs).max()) or 1)
        for ours, theirs in zip(outputs, expected, strict=True)
    ]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


@contextmanager
def _noting_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except ContestantError as error:
        entry.failure = str(error)


def _read_into_page_cache(path: Path) -> None:
    """Spares whoever loads first from paying for the disk."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("rb") as stream:
            while stream.read(2**20):
                pass


def _start(entry: Entry, case: Case, folder: Path, count: int, stack: ExitStack) -> Worker:
    """Measures start-up in `count` fresh processes, and returns the last, ready to be timed."""
    path = RUNTIMES[entry.runtime].file(case, folder)
    _read_into_page_cache(path)
    starts = []
    for _ in range(count - 1):
        with closing(Worker(entry.runtime, case, path)) as worker:
            starts.append(worker.call(Contestant.start))
    worker = stack.enter_context(closing(Worker(entry.runtime, case, path)))
    starts.append(worker.call(Contestant.start))
    entry.version = starts[0].version
    entry.first_result_seconds = statistics.median(start.seconds for start in starts)
    entry.peak_bytes = statistics.median_low(start.peak_bytes for start in starts)
    entry.setting = worker.call(Contestant.choose_setting)
    return worker


def take_turns(running: list[tuple[Entry, Worker]], seconds: float) -> None:
    """Alternates the contestants, so that a drift in the machine's speed reaches them all."""
    end = time.perf_counter() + seconds * len(running)
    turn = min(_TURN_SECONDS, seconds / _FEWEST_ROUNDS)
    rounds = 0
    while running and (rounds < _FEWEST_ROUNDS or time.perf_counter() < end):
        for entry, worker in running:
            with _noting_failure(entry):
                entry.run_seconds += worker.call(Contestant.turn, turn)
        running = [(entry, worker) for entry, worker in running if not entry.failure]
        rounds += 1


def _expected(case: Case, folder: Path, outputs: dict[str, Outputs]) -> Outputs:
    if ORACLE in outputs:
        return outputs[ORACLE]
    with closing(Worker(ORACLE, case, RUNTIMES[ORACLE].file(case, folder))) as worker:
        worker.call(Contestant.start)
        return worker.call(Contestant.outputs)


def hold(case: Case, names: Sequence[str], folder: Path, seconds: float, starts: int) -> Result:
    """Gives each named runtime about `seconds` of timed runs and `starts` cold starts."""
    flops = case.batch * count_flops(case.model, case.length, folder)
    entries = [
        Entry(name, RUNTIMES[name].precision(case), declined=RUNTIMES[name].declines(case))
        for name in names
    ]
    running = []
    outputs = {}
    with ExitStack() as stack:
        for entry in entries:
            if not entry.declined:
                with _noting_failure(entry):
                    worker = _start(entry, case, folder, starts, stack)
                    outputs[entry.runtime] = worker.call(Contestant.outputs)
                    running.append((entry, worker))
        take_turns(running, seconds)
    expected = _expected(case, folder, outputs)
    for entry, _ in running:
        error = difference(outputs[entry.runtime], expected)
        entry.difference = error if math.isfinite(error) else None
        if error > TOLERANCES[entry.precision]:
            entry.failure = f"wrong answer: differs from {ORACLE} by {error:.1e} of the largest"
    return Result(case, flops, entries)
