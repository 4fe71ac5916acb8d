"""Compares Tenon with other runtimes on whole models, exporting those that are missing."""

import argparse
import importlib.util
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from . import contest, export, machine
from .report import Report, label
from .runtimes import ORACLE, RUNTIMES, TENON, Case
from .zoo import MODELS

_FORMATS = {"markdown": Report.markdown, "json": Report.json, "svg": Report.svg}


def positive(text: str) -> int:
    """Parses a count."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, but is {text}")
    return int(text)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}.compare",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    export.add_options(parser)
    peers = [name for name in RUNTIMES if name != TENON]
    usual = [ORACLE, "openvino", "pytorch"]
    add("--peers", nargs="+", choices=peers, default=usual, metavar="NAME", help=", ".join(peers))
    add("--peers-only", action="store_true", help="leave Tenon out")
    add("--threads", nargs="+", type=positive, default=[2], metavar="N", help="thread counts")
    add("--batch", nargs="+", type=positive, default=[1], metavar="N", help="batch sizes")
    add("--length", type=positive, default=128, metavar="N", help="tokens in a text input")
    add("--precision", choices=contest.TOLERANCES, default="f32", help=f"{ORACLE} lacks bf16")
    add("--seconds", type=float, default=1.0, help="time budget per case and runtime")
    add("--starts", type=positive, default=1, metavar="N", help="cold starts per case and runtime")
    for name in _FORMATS:
        add(f"--{name}", type=Path, metavar="FILE", help=f"also write the results as {name}")
    options = parser.parse_args(arguments)

    options.runtimes = list(dict.fromkeys(([] if options.peers_only else [TENON]) + options.peers))
    modules = [RUNTIMES[name].module for name in (ORACLE, *options.runtimes)]
    for module in modules + (["matplotlib"] if options.svg else []):
        if not importlib.util.find_spec(module):
            requirements = Path(__file__).with_name("requirements.txt")
            remedy = ". (or pass --peers-only)" if module == TENON else f"-r {requirements}"
            parser.error(f"{module} is not installed: pip install {remedy}")
    for name in _FORMATS:
        if (path := getattr(options, name)) and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"--{name}: {path} is not a file in an existing folder")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the table, and returns 1 if any contestant failed or gave a wrong answer."""
    options = _parse(arguments)
    cases = [
        Case(MODELS[name], batch, options.length, threads, options.precision)
        for name, batch, threads in itertools.product(
            options.models, options.batch, options.threads
        )
    ]
    # Exporting comes first, so that none of its threads is still busy when timing starts.
    for case, name in itertools.product(cases, (ORACLE, *options.runtimes)):
        if not RUNTIMES[name].declines(case):
            RUNTIMES[name].file(case, options.folder)

    report = Report(machine.cpu_name(), {n: machine.fma_peak(n) for n in options.threads}, [])
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {label(case)}", file=sys.stderr)
        report.results.append(
            contest.hold(case, options.runtimes, options.folder, options.seconds, options.starts)
        )
    # A busy neighbour can only lower the peak, and seldom does so at both ends of a run.
    report.peaks = {n: p and max(p, machine.fma_peak(n) or 0) for n, p in report.peaks.items()}
    print(report.markdown(), end="")
    for name, render in _FORMATS.items():
        if path := getattr(options, name):
            with export.replacing(path) as draft:
                draft.write_text(render(report))
    return int(any(entry.failure for result in report.results for entry in result.entries))


if __name__ == "__main__":
    sys.exit(main())
