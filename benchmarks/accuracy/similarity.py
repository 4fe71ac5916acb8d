"""Cosine similarity to f32 of bf16, of Tenon's quantiser and of ONNX Runtime's.

python -m benchmarks.accuracy.similarity resnet50 minilm
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tenon
from onnxruntime import quantization

from benchmarks.models.export import onnx_file
from benchmarks.models.zoo import MODELS, Arrays, Model

from .samples import samples_for

CALIBRATIONS = {"min_max": "MinMax", "percentile": "Percentile", "entropy": "Entropy"}
Runner = Callable[[Arrays], Any]


class _Reader:
    def __init__(self, samples: list[Arrays]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def _quantize_as_peer(
    model: Model, source: Path, destination: Path, samples: list[Arrays], calibration: str
) -> None:
    """With a scale per channel and, in a transformer, f32 embeddings: its most accurate way."""
    if model.kind == "text":
        quantization.quantize_dynamic(source, destination, ["MatMul"], per_channel=True)
        return
    quantization.quantize_static(
        source,
        destination,
        _Reader(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[CALIBRATIONS[calibration]],
    )


def _in_tenon(path: Path, **options: Any) -> Runner:
    model = tenon.load(path, **options)
    return lambda sample: next(iter(model.run(sample).values()))


def _in_peer(path: Path) -> Runner:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without VNNI, its products of u8 and i8 would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda sample: session.run(None, sample)[0]


def similarities(model: Model, folder: Path, calibrations: Sequence[str]) -> dict[str, list[float]]:
    """Returns, for each way to lower the model, the cosine of its first output on each sample."""
    source = onnx_file(model, folder)
    calibrating, measuring = samples_for(model)
    expected = [each.ravel().astype(np.float64) for each in map(_in_tenon(source), measuring)]

    def cosines(run: Runner) -> list[float]:
        pairs = zip((run(sample).ravel() for sample in measuring), expected, strict=True)
        return [float(a @ b / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in pairs]

    results = {"bf16": cosines(_in_tenon(source, precision="bf16"))}
    with tempfile.TemporaryDirectory() as scratch:
        for calibration in calibrations[: 1 if model.kind == "text" else None]:
            ours, theirs = (Path(scratch, f"{who}-{calibration}.onnx") for who in "ab")
            method: Any = calibration
            tenon.quantize(source, ours, calibrating, calibration=method)
            _quantize_as_peer(model, source, theirs, calibrating, calibration)
            label = "dynamic" if model.kind == "text" else calibration
            results[f"Tenon, {label}"] = cosines(_in_tenon(ours))
            results[f"Tenon's file in ONNX Runtime, {label}"] = cosines(_in_peer(ours))
            results[f"ONNX Runtime, {label}"] = cosines(_in_peer(theirs))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--calibrations", nargs="+", choices=CALIBRATIONS, default=[*CALIBRATIONS])
    parser.add_argument("--folder", type=Path, default="build/models", help="keeps the exports")
    options = parser.parse_args()
    rows = ["| Model | Lowered by | Mean cosine | Least |\n|---|---|--:|--:|"]
    for name in options.models:
        for way, each in similarities(MODELS[name], options.folder, options.calibrations).items():
            rows.append(f"| {name} | {way} | {np.mean(each):.5f} | {min(each):.5f} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
