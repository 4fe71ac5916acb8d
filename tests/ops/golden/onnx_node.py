"""ONNX Runtime as the source of values for what PyTorch lacks."""

from typing import Any

import onnx
import onnxruntime
import torch
from cases import Function


def onnx_node(op: str, output_count: int, **attributes: Any) -> Function:
    """A function that runs one ONNX operator on f32 or integer tensors."""

    def run(*inputs: torch.Tensor | None) -> list[torch.Tensor]:
        feeds = {f"in{i}": x.numpy() for i, x in enumerate(inputs) if x is not None}
        names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
        outputs = [f"out{i}" for i in range(output_count)]
        helper = onnx.helper
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, **attributes)],
            op,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return [torch.from_numpy(y) for y in session.run(None, feeds)]

    return run
