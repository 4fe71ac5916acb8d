"""What the tools of ONNX Runtime and onnxruntime-genai make of a model."""

import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

from .zoo import Arrays


@dataclass(frozen=True)
class Source:
    """A transformer in f32, and what the tools must be told about it."""

    path: Path
    family: str
    """The optimiser's name for its kind."""
    heads: int
    width: int
    samples: Callable[[], Iterable[Arrays]]
    """Inputs for calibration."""

    def at(self, path: Path | None) -> "Source":
        return replace(self, path=path or self.path)


def optimise(source: Source, path: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(
        str(source.path), source.family, source.heads, source.width
    ).save_model_to_file(str(path))


def quantize_dynamic(source: Source, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    # Shape inference does not know the operators that the optimiser writes.
    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source.path, path, extra_options=floats)


def _quantize_static(source: Source, path: Path, form: str) -> None:
    from onnxruntime import quantization

    samples = iter(source.samples())
    quantization.quantize_static(
        source.path,
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quantization.QuantFormat[form],
        # Left alone it quantises the masks too, and nothing of the model's meaning is left.
        op_types_to_quantize=["MatMul"],
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"MatMulConstBOnly": True},
    )


def quantize_to_qdq(source: Source, path: Path) -> None:
    _quantize_static(source, path, "QDQ")


def quantize_to_operators(source: Source, path: Path) -> None:
    _quantize_static(source, path, "QOperator")


def quantize_to_4_bits(source: Source, path: Path) -> None:
    import onnx.version_converter
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        # It would raise the opset for its 4-bit tables, and leave the nodes as they are.
        onnx.version_converter.convert_version(onnx.load(source.path), 21),
        block_size=32,
        accuracy_level=4,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def convert_to_f16(source: Path, path: Path) -> None:
    """Its inputs and outputs stay f32."""
    import onnx
    from onnxruntime.transformers import float16, onnx_model

    converted = onnx_model.OnnxModel(
        float16.convert_float_to_float16(onnx.load(source), keep_io_types=True)
    )
    converted.topological_sort()
    onnx.save(converted.model, path)


@dataclass(frozen=True)
class Tool:
    description: str
    write: Callable[[Source, Path], None]
    rounds: bool = True
    """Whether the model then rounds its activations, which two runtimes never do quite alike."""
    follows: str | None = None
    is_static: bool = False
    """Whether it fixes one coarse step for each activation."""


TOOLS = {
    "optimised": Tool("the optimiser", optimise, rounds=False),
    "dynamic": Tool("quantize_dynamic", quantize_dynamic),
    "optimised-dynamic": Tool("both of these", quantize_dynamic, follows="optimised"),
    "qdq": Tool("quantize_static, QDQ", quantize_to_qdq, is_static=True),
    "qoperator": Tool("quantize_static, QOperator", quantize_to_operators, is_static=True),
    "4-bit": Tool("the MatMulNBits quantiser", quantize_to_4_bits),
    "f16": Tool("conversion to f16", lambda source, path: convert_to_f16(source.path, path)),
}


def build_decoder(checkpoint: Path, precision: str, folder: Path) -> None:
    """Writes model.onnx and its data into a new folder, with onnxruntime-genai's builder."""
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
    paths = ["-i", checkpoint, "-o", folder, "-c", folder.with_name("cache")]
    subprocess.run([*command, "-p", precision, *map(str, paths)], check=True, capture_output=True)
