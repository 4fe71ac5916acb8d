"""Predicts how models scale to more cores than this machine has, and checks their answers there.

Tenon prepares each step for the given threads as it would on such a machine, and one core then runs
the parts of each parallel region in turn. A region is taken to last as long as its slowest part.
That suits inference only: in training some of oneDNN's parts wait for each other.
"""

import argparse
import ctypes
import importlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import contest, export, machine
from .compare import positive
from .runtimes import Outputs, Run
from .zoo import MODELS, Model

LEAST_EFFICIENCY = 0.8
"""The target, on `TARGET_THREADS`."""
TARGET_THREADS = 16
PROMPT_TOKENS = 256

_MOST_PARTS = 1 << 18


def meeting_seconds(parts: NDArray[Any]) -> NDArray[Any]:
    """Returns the assumed cost of a region: the caller touches each worker's cache line twice."""
    return np.asarray(1e-6 + 0.15e-6 * parts)


@dataclass
class Rehearsal:
    """One run, in seconds on the steady clock."""

    seconds: float
    parts: NDArray[Any]
    """The index, start and end of each part of each region."""
    outputs: Outputs

    def during(self, call: Any) -> "Rehearsal":
        """Returns what belongs to one of the profiler's calls."""
        span = np.searchsorted(self.parts[:, 1], call.start_seconds + np.r_[0, call.seconds])
        return Rehearsal(call.seconds, self.parts[slice(*span)], [])


def rehearse(run: Run) -> Rehearsal:
    """Calls `run`, with the parts of its parallel regions run in turn on this thread."""
    # Tenon has loaded it, unless it is built on installed dependencies, which use OpenMP.
    switch = ctypes.CDLL("libtenon-threads.so").tenon_rehearse
    switch.argtypes, switch.restype = [ctypes.c_void_p, ctypes.c_int64], ctypes.c_int64
    log = np.ones((_MOST_PARTS, 3), np.int64)
    switch(log.ctypes.data, len(log))
    try:
        begin = time.monotonic()
        outputs = run()
        seconds = time.monotonic() - begin
    finally:
        count = switch(None, 0)
    if count > len(log):
        raise RuntimeError(f"a run has {count} parts, but the log holds {len(log)}")
    return Rehearsal(seconds, log[:count] * [1, 1e-9, 1e-9], outputs)


@dataclass
class Prediction:
    """A run on some number of cores, in seconds."""

    serial: float
    work: NDArray[Any]
    """Each region's parts together."""
    busiest: NDArray[Any]
    meetings: NDArray[Any]

    @property
    def seconds(self) -> float:
        """The whole run."""
        return float(self.serial + self.busiest.sum() + self.meetings.sum())


def predict(rehearsals: Sequence[Rehearsal]) -> Prediction:
    """Takes each part's median first, since the slowest of many parts would collect the noise."""
    durations = np.array([each.parts[:, 2] - each.parts[:, 1] for each in rehearsals])
    serial = np.median([each.seconds for each in rehearsals] - durations.sum(1))
    typical = np.median(durations, 0)
    last = rehearsals[-1].parts
    firsts = np.flatnonzero(last[:, 0] == 0)
    return Prediction(
        float(serial),
        np.add.reduceat(typical, firsts),
        np.maximum.reduceat(typical, firsts),
        meeting_seconds(np.diff(firsts, append=len(last))),
    )


def starving_steps(run: Run, threads: int, rounds: int) -> list[str]:
    """Returns a line for each kind of step that takes longest beyond an even share of its work."""
    tenon = importlib.import_module("tenon")
    rehearsals, runs = [], []
    for _ in range(rounds):
        with tenon.Profiler() as profiler:
            rehearsals.append(rehearse(run))
        runs.append(profiler.calls())
    totals: defaultdict[str, NDArray[Any]] = defaultdict(lambda: np.zeros(4))
    for calls in zip(*runs, strict=True):
        step = predict([each.during(call) for each, call in zip(rehearsals, calls, strict=True)])
        even = (step.serial + step.work.sum()) / threads
        name = f"{calls[0].op} {calls[0].implementation} {calls[0].inputs}"
        totals[name] += [1, step.seconds, step.serial, even]
    worst = sorted(totals.items(), key=lambda item: item[1][3] - item[1][1])[:12]
    return [
        f"  {count:3.0f} steps, {1e6 * wall:6.0f} us, {1e6 * serial:5.0f} serial,"
        f" {1e6 * even:6.0f} if even: {name}"
        for name, (count, wall, serial, even) in worst
    ]


def _network(model: Model, folder: Path, threads: int) -> Run:
    loaded = importlib.import_module("tenon").load(export.onnx_file(model, folder), threads=threads)
    inputs = model.inputs()
    return lambda: list(loaded.run(inputs).values())


def _prompt(path: Path, weights: str, threads: int) -> Run:
    decoder = importlib.import_module("tenon").load_decoder(path, weights=weights, threads=threads)
    tokens = np.random.default_rng(0).integers(0, decoder.info.vocabulary, PROMPT_TOKENS)
    return lambda: [decoder.start().feed(tokens)]


def _simulate(name: str, load: Callable[[int], Run], options: argparse.Namespace) -> bool:
    """Prints a model's rows, and tells whether its answers are right and it meets the target."""
    alone = load(1)
    expected = alone()
    passed = True
    for threads in options.threads:
        run = load(threads)
        on_real_threads = run()
        turns = [(rehearse(alone), rehearse(run)) for _ in range(options.rounds + 1)][1:]
        baseline = np.median([one.seconds for one, _ in turns])
        prediction = predict([many for _, many in turns])
        efficiency = baseline / threads / prediction.seconds
        answers = (on_real_threads, turns[-1][1].outputs)
        error = max(contest.difference(answer, expected) for answer in answers)
        note = " (wrong answer)" if error > contest.TOLERANCES["f32"] else ""
        if threads == TARGET_THREADS and efficiency < LEAST_EFFICIENCY:
            note += " (missed)"
        passed &= not note
        work, busiest = prediction.work.sum(), prediction.busiest.sum()
        print(
            f"| {name} | {threads} | {1e3 * baseline:.1f} | {1e3 * prediction.seconds:.2f}"
            f" | {threads * busiest / work:.2f} | {1e3 * prediction.serial:.2f}"
            f" | {len(prediction.work)} | {efficiency:.0%} | {error:.0e}{note} |",
            flush=True,
        )
        if options.steps:
            print(*starving_steps(run, threads, options.rounds), sep="\n", file=sys.stderr)
    return passed


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the table, and returns 1 if an answer was wrong or the target missed."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.scaling", description=__doc__)
    add = parser.add_argument
    export.add_options(parser)
    add("--decoder", type=Path, metavar="PATH", help="also the prompt of this language model")
    add("--weights", default="stored", help="as for load_decoder")
    add("--threads", nargs="+", type=positive, default=[8, 16, 64], metavar="N")
    add("--rounds", type=positive, default=9, metavar="N")
    add("--steps", action="store_true", help="list the steps that starve")
    parser.set_defaults(models=["resnet50", "bert-base"])
    options = parser.parse_args(arguments)
    if 1 in options.threads:
        parser.error("--threads: one thread is what the others are compared with")

    loads = {name: partial(_network, MODELS[name], options.folder) for name in options.models}
    if options.decoder:
        loads[f"prompt of {PROMPT_TOKENS}"] = partial(_prompt, options.decoder, options.weights)
    print(f"A simulation on one core of {machine.cpu_name()}.\n")
    print(
        "| Model | Threads | One thread, ms | Predicted, ms | Busiest over mean | Serial, ms"
        " | Regions | Efficiency | Difference |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    passed = [_simulate(name, load, options) for name, load in loads.items()]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
