"""Times the first run at a shape beside the second, to show what a new shape costs Tenon."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tenon

from . import export, machine
from .compare import positive
from .workloads import WORKLOADS
from .zoo import MODELS, Arrays

_GRAPHS = {
    "lstm": """(float[length, 1, 256] x) => (y) <float[1, 1024, 256] w, float[1, 1024, 256] r> {
        y = LSTM<hidden_size = 256>(x, w, r)
    }""",
    "gru": """(float[length, 1, 256] x) => (y) <float[1, 768, 256] w, float[1, 768, 256] r> {
        y = GRU<hidden_size = 256, linear_before_reset = 1>(x, w, r)
    }""",
    "nonzero": """(float[length, 1, 256] x) => (y) <float[256, 1024] w, float[1024, 256] r> {
        largest = ReduceMax<axes = [1, 2], keepdims = 0>(x)
        found = NonZero(largest)
        places = Transpose(found)
        rows = GatherND(x, places)
        wide = MatMul(rows, w)
        active = Relu(wide)
        y = MatMul(active, r)
    }""",
    "loop": """(float[length, 1, 256] x) => (y) <float[256, 256] w> {
        turns = Constant<value_int = 4>()
        y = Loop(turns, "", x) <body = turn (int64 i, bool on, float[n, 1, 256] old) => (go, new) {
            go = Identity(on)
            product = MatMul(old, w)
            new = Tanh(product)
        }>
    }""",
}
_WORKLOADS = ("minilm", "minilm-int8", "smollm2", "smollm2-dynamic", "piper")
_IMAGES = ("resnet50", "mobilenet-v2", "unet")

Source = tuple[Path | bytes, Callable[[Callable[[Arrays], list[Any]]], Iterator[object]]]
"""A model, and what calls a session on it with one shape after another."""


def _workload(name: str, folder: Path) -> Source:
    workload = WORKLOADS[name]
    return workload.file(folder), lambda run: workload.drive(run, np.random.default_rng(1))


def _images(name: str, folder: Path) -> Source:
    model = onnx.load(export.onnx_file(MODELS[name], folder))
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        for axis in value.type.tensor_type.shape.dim[2:]:
            axis.Clear()
    random = np.random.default_rng(1)
    sizes = random.permutation([(h, w) for h in range(160, 257, 16) for w in range(160, 257, 16)])
    images = (random.standard_normal((1, 3, *size), np.float32) for size in sizes)
    first = model.graph.input[0].name
    return model.SerializeToString(), lambda run: (run({first: image}) for image in images)


def _graph(name: str, _: Path) -> Source:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {_GRAPHS[name]}')
    random = np.random.default_rng(1)
    for value in model.graph.value_info:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        weight = random.standard_normal(shape, np.float32) / 16
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, value.name))
    lengths = random.permutation(np.arange(10, 110))
    inputs = (random.standard_normal((length, 1, 256), np.float32) for length in lengths)
    return model.SerializeToString(), lambda run: (run({"x": x}) for x in inputs)


SOURCES = {
    **dict.fromkeys(_WORKLOADS, _workload),
    **dict.fromkeys(_IMAGES, _images),
    **dict.fromkeys(_GRAPHS, _graph),
}


def measure(source: Source, threads: int) -> tuple[float, float, int]:
    """Returns a repeated run's median time, what a first run adds to it, and the steps of a run."""
    model = tenon.load(source[0], threads=threads)
    seen: dict[object, tuple[float, float]] = {}
    steps: list[int] = []

    def timed(inputs: Arrays) -> tuple[float, list[Any]]:
        begin = time.perf_counter()
        outputs = model.run(inputs)
        return time.perf_counter() - begin, list(outputs.values())

    def run(inputs: Arrays) -> list[Any]:
        first, outputs = timed(inputs)
        # A cache can only grow again once the longer one is gone.
        expected = outputs[0].copy()
        del outputs
        second, outputs = timed(inputs)
        if not np.array_equal(outputs[0], expected):
            raise SystemExit("a repeated run gave other bits")
        seen.setdefault(tuple(x.shape for x in inputs.values()), (second, first - second))
        if len(seen) == 5 and not steps:
            with tenon.Profiler() as profiler:
                model.run(inputs)
            steps.append(len(profiler.calls()))
        return outputs

    for _ in source[1](run):
        pass
    # The first few runs optimise the model.
    repeated, added = map(statistics.median, zip(*list(seen.values())[3:], strict=True))
    return repeated, added, steps[0]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}.new_shapes", description=__doc__
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=SOURCES, default=list(SOURCES), metavar="NAME")
    add("--threads", type=positive, default=2, metavar="N")
    add("--folder", type=Path, default=Path("build/models"), help="where exported models are kept")
    options = parser.parse_args(arguments)
    print(f"{machine.cpu_name()}, {options.threads} threads\n")
    print("| Model | Steps | Repeated, ms | A new shape adds, ms | The target allows |")
    print("|---|--:|--:|--:|--:|")
    for name in options.models:
        repeated, added, steps = measure(SOURCES[name](name, options.folder), options.threads)
        times = (1e3 * seconds for seconds in (repeated, added, repeated / 10 + 2e-6 * steps))
        print(f"| {name} | {steps} |", *(f"{ms:.3f} |" for ms in times), flush=True)


if __name__ == "__main__":
    main()
