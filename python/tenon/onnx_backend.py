"""ONNX's standard backend interface, as in `onnx.backend.test.BackendTest(tenon.onnx_backend)`.

The keywords of `tenon.load` are passed on to it. Only `run_node` needs the onnx package itself.
"""

import importlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tenon
from tenon._model import NARROW_TYPES
from tenon._types import NumPyArray

_LOAD_OPTIONS = frozenset(inspect.signature(tenon.load).parameters)


class Outputs(tuple[NumPyArray, ...]):
    """A model's outputs, by position or by name."""

    named: Mapping[str, NumPyArray]

    def __getitem__(self, key: Any) -> Any:
        return self.named[key] if isinstance(key, str) else super().__getitem__(key)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise tenon.InvalidArgument(f"the inputs are {list(names)}, but {len(values)} were given")
    return dict(zip(names, values, strict=True))


def _source_of(model: Any) -> Any:
    return model.SerializeToString() if hasattr(model, "SerializeToString") else model


def _as_declared(array: NumPyArray, declared: tenon.ValueInfo) -> NumPyArray:
    """The interface has narrow integers in the dtypes of ml_dtypes, and Tenon has them in bytes."""
    name = declared.type.partition("[")[0]
    if name not in NARROW_TYPES:
        return array
    return array.astype(getattr(importlib.import_module("ml_dtypes"), name))


class BackendRep:
    """A prepared model."""

    def __init__(self, model: tenon.Model) -> None:
        self.model = model

    def run(self, inputs: Any, **ignored: Any) -> Outputs:
        """The outputs for a dict of inputs, a list in the graph's order, or the only one."""
        named = self.model.run(_by_name([value.name for value in self.model.inputs], inputs))
        named |= {each.name: _as_declared(named[each.name], each) for each in self.model.outputs}
        outputs = Outputs(named[value.name] for value in self.model.outputs)
        outputs.named = named
        return outputs


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: Any, device: str = "CPU", **ignored: Any) -> bool:
    """Whether Tenon has every operator, type and opset of the model."""
    return supports_device(device) and not tenon.inspect(_source_of(model)).unsupported


def prepare(model: Any, device: str = "CPU", **options: Any) -> BackendRep:
    """Loads a ModelProto, a path or the bytes of a file."""
    if not supports_device(device):
        raise tenon.Unsupported(f"Tenon runs on the CPU, not on {device}")
    # The interface has backends ignore the keywords that are meant for others.
    known = {name: value for name, value in options.items() if name in _LOAD_OPTIONS}
    return BackendRep(tenon.load(_source_of(model), **known))


def run_model(model: Any, inputs: Any, device: str = "CPU", **options: Any) -> Outputs:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
) -> Outputs:
    """Runs one NodeProto, at `opset_version` or else the newest opset that changed its operator."""
    onnx = importlib.import_module("onnx")
    helper = onnx.helper
    given = _by_name([name for name in node.input if name], inputs)
    arrays = {name: np.asarray(value) for name, value in given.items()}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    version = options.get("opset_version")
    if version is None:
        if not onnx.defs.has(node.op_type, node.domain):
            raise tenon.Unsupported(f"ONNX has no operator {node.op_type}")
        version = max(onnx.defs.get_schema(node.op_type, node.domain).since_version, 6)
    model = helper.make_model(
        helper.make_graph([node], node.op_type, declared, results),
        opset_imports=[helper.make_opsetid(node.domain, version)],
    )
    return run_model(model, arrays, device, **options)
