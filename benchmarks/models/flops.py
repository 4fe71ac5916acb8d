"""Counts a model's arithmetic from the shapes that ONNX Runtime's profiler sees."""

import json
import math
from pathlib import Path
from typing import Any

from . import export
from .zoo import Model


def _multiply_adds(node: dict[str, Any]) -> int:
    inputs, outputs = (
        [shape for typed in node.get(key, []) for shape in typed.values()]
        for key in ("input_type_shape", "output_type_shape")
    )
    match node.get("op_name"):
        case "Conv":
            return int(math.prod(outputs[0] + inputs[1][1:]))
        case "ConvTranspose":
            return int(math.prod(inputs[0] + inputs[1][1:]))
        case "MatMul":
            return int(math.prod(outputs[0] + inputs[0][-1:]))
        case "Gemm":
            return int(math.prod(inputs[0] + outputs[0][-1:]))
    return 0


def count_flops(model: Model, length: int, folder: Path) -> int:
    """Returns the operations of direct convolutions and matrix products, for one batch item."""

    def write(path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # The profile leaves out the shapes of packed weights.
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_profiling = True
        options.profile_file_prefix = str(path)
        session = onnxruntime.InferenceSession(export.onnx_file(model, folder), options)
        session.run(None, model.inputs(1, length))
        events = json.loads(Path(session.end_profiling()).read_text())
        path.write_text(str(2 * sum(_multiply_adds(event["args"]) for event in events)))

    stem = f"{model.name}-{length}" if model.kind == "text" else model.name
    return int(export.cached(folder / f"{stem}.flops", write).read_text())
