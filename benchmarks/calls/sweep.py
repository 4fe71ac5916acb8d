"""Times every operator beside PyTorch, over dtypes, layouts and shapes, and prints the worst rows.

    python -m benchmarks.calls.sweep --match 'softmax.* f16'

A shape that ends in T is transposed, and one that ends in L is channels-last. A row marked
"backward" times the call together with its gradients.
"""

import argparse
import ctypes
import re
import statistics
import sys
from collections.abc import Iterator, Sequence

import tenon
import torch

from benchmarks.calls import arrays, functions, layers, updates
from benchmarks.calls.call import DTYPES, FLOATS, Call, Result, label, measure
from benchmarks.models.machine import cpu_name

# Below this, a call's time is mostly Python's.
SHORTEST_SECONDS = 20e-6


def keep_freed_memory() -> None:
    """Spares PyTorch the page faults that glibc's defaults cost it on each large result."""
    trim_threshold, mmap_threshold = -1, -3
    for parameter, size in ((trim_threshold, 1 << 30), (mmap_threshold, 1 << 25)):
        ctypes.CDLL(None).mallopt(parameter, size)


def calls() -> list[Call]:
    return [*arrays.calls(), *functions.calls(), *layers.calls(), *updates.calls()]


def sweep(pattern: str, seconds: float) -> Iterator[Result]:
    """The rows whose label matches, each timed for about `seconds`."""
    for call in calls():
        for dtype in call.dtypes:
            for backward in (False, True)[: 1 + (call.backward and dtype in FLOATS)]:
                if not re.search(pattern, label(call, dtype, backward)):
                    continue
                if result := measure(call, dtype, backward, seconds):
                    yield result


def describe(result: Result) -> str:
    slowest = max(result.kernels, key=lambda kernel: kernel.seconds, default=None)
    kernel = f"{slowest.op}: {slowest.backend} {slowest.implementation}" if slowest else ""
    times = f"{result.ours * 1e6:.0f} | {result.theirs * 1e6:.0f} | {result.ratio:.2f}"
    return f"| {result.label} | {times} | {kernel} |"


def report(results: Sequence[Result], worst: int) -> str:
    def summary(title: str, rows: Sequence[Result]) -> str:
        speed = 1 / statistics.geometric_mean(row.ratio for row in rows)
        slow = sum(row.ratio > 2 and row.ours > SHORTEST_SECONDS for row in rows)
        on_reference = sum(row.on_reference for row in rows)
        return f"| {title} | {len(rows)} | {speed:.2f} | {slow} | {on_reference} |"

    lines = ["| Row | Tenon, µs | PyTorch, µs | Ratio | Slowest kernel |", "|---|--:|--:|--:|---|"]
    timed = [result for result in results if result.ours > SHORTEST_SECONDS]
    lines += map(describe, sorted(timed, key=lambda result: -result.ratio)[:worst])
    lines += ["", "| Dtype | Rows | Speed | Over twice PyTorch's time | On the reference |"]
    lines += ["|---|--:|--:|--:|--:|"]
    for dtype in DTYPES:
        if rows := [row for row in results if re.search(f" {dtype}( backward)?$", row.label)]:
            lines.append(summary(dtype, rows))
    lines += [summary("All", results), ""]
    lines += [f"On the reference: {result.label}" for result in results if result.on_reference]
    lines += [f"Differs from PyTorch: {result.label}" for result in results if not result.agrees]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--match", default="", help="a regular expression for the rows' labels")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each row")
    parser.add_argument("--worst", type=int, default=40, help="how many rows to print")
    options = parser.parse_args()
    keep_freed_memory()
    tenon.configure(threads=options.threads)
    torch.set_num_threads(options.threads)
    results = list(sweep(options.match, options.seconds))
    if not results:
        sys.exit(f"no row matches {options.match!r}")
    print(f"{cpu_name()}, {options.threads} thread(s), PyTorch {torch.__version__}\n")
    print(report(results, options.worst))
    sys.exit(not all(result.agrees for result in results))


if __name__ == "__main__":
    main()
