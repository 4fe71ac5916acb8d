"""Times models that were converted to f16 beside their f32 originals."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from . import contest, export, machine
from .compare import positive
from .runtimes import ORACLE, TENON, Case
from .worker import Contestant, Worker
from .zoo import MODELS

MOST_OVER_F32 = 1.1
_TOLERANCE = 1e-2


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the table, and returns 1 if an answer was wrong or the target missed."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.halves", description=__doc__)
    export.add_options(parser)
    parser.add_argument("--threads", type=positive, default=2, metavar="N")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each model and contestant")
    parser.set_defaults(models=["mobilenet-v3", "resnet50", "minilm"])
    options = parser.parse_args(arguments)

    print(f"{machine.cpu_name()}, {options.threads} threads, ms\n")
    print("| Model | f32 | f16 | ONNX Runtime, f16 | Over f32 | Speed |")
    print("|---|--:|--:|--:|--:|--:|")
    status = 0
    for name in options.models:
        case = Case(MODELS[name], threads=options.threads)
        wide = export.onnx_file(case.model, options.folder)
        narrow = export.f16_file(case.model, options.folder)
        with ExitStack() as stack:
            running = []
            for runtime, path in ((TENON, wide), (TENON, narrow), (ORACLE, narrow)):
                worker = stack.enter_context(closing(Worker(runtime, case, path)))
                worker.call(Contestant.start)
                running.append((contest.Entry(runtime, case.precision), worker))
            contest.take_turns(running, options.seconds)
            _, answer, expected = (worker.call(Contestant.outputs) for _, worker in running)
        original, ours, theirs = (entry.median or float("nan") for entry, _ in running)
        note = " (wrong answer)" if contest.difference(answer, expected) > _TOLERANCE else ""
        if not ours <= MOST_OVER_F32 * original:
            note += " (missed)"
        status |= bool(note)
        times = " | ".join(f"{1000 * time:.2f}" for time in (original, ours, theirs))
        ratios = f"{ours / original:.2f} | {theirs / ours:.2f}"
        print(f"| {name} | {times} | {ratios}{note} |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
