"""From an f32 ONNX model to an int8 one."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tenon import _native
from tenon._array import NDArray
from tenon._errors import Error, InvalidArgument
from tenon._files import encode_path
from tenon._model import inspect, named_arrays
from tenon._types import ArrayLike, Path

BAR_WIDTH = 30


@dataclass(frozen=True)
class QuantizeSummary:
    """What became of a model's convolutions and linear layers."""

    calibrated: int
    """In int8, with activation scales from the samples."""
    dynamic: int
    """In int8, with an activation scale that each run measures."""
    weight_only: int
    """In f32, on a weight that is stored in int8."""
    kept: int
    """Left in f32 by `keep_f32`."""
    file_bytes: int


def draw_bar(done: int, total: int) -> None:
    bar = "#" * (BAR_WIDTH * done // total)
    end = "\n" if done == total else ""
    print(f"\rcalibrating [{bar:{BAR_WIDTH}}] {done}/{total}", end=end, file=sys.stderr, flush=True)


def copies_of(source: Path, samples: Iterable[Mapping[str, ArrayLike]]) -> list[dict[str, NDArray]]:
    """Calibration goes over the samples twice, and a loader may reuse its buffers."""
    if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
        kind = type(samples).__name__
        raise InvalidArgument(f"the samples are an iterable of input dicts, not a {kind}")
    declared = {value.name: value for value in inspect(source).inputs}
    copies: list[dict[str, NDArray]] = []
    for sample in samples:
        try:
            arrays = named_arrays("input", sample, declared)
        except Error as error:
            raise type(error)(f"sample {len(copies)}: {error}") from None
        copies.append({name: array.detach().copy() for name, array in arrays.items()})
    return copies


def quantize(
    source: Path,
    destination: Path,
    samples: Iterable[Mapping[str, ArrayLike]],
    *,
    calibration: Literal["min_max", "percentile", "entropy"] = "percentile",
    percentile: float = 99.999,
    keep_f32: Sequence[str] = (),
    progress: Callable[[int, int], object] | bool | None = None,
) -> QuantizeSummary:
    """Writes an int8 form of an ONNX model. The destination is replaced whole or not at all.

    samples: The inputs of some typical runs.
    calibration: How the range of an activation is chosen from the values that they give it.
    percentile: For that calibration, the percentage of the nonzero values that a range covers.
    keep_f32: The names of nodes that stay in f32.
    progress: Whether to draw a bar on standard error, as happens by default on a terminal; or a
        function of the runs that are done and of their total.
    """
    paths = encode_path(source), encode_path(destination)
    copies = copies_of(source, samples)
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    if not callable(progress):
        # Even an idle function lets the interpreter see an interrupt.
        progress = draw_bar if progress else lambda _done, _total: None
    fields = _native.quantize(*paths, copies, calibration, percentile, keep_f32, progress)
    return QuantizeSummary(*fields)
