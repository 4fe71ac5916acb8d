"""The rows' nodes keep their meaning through `tenon.quantize`, whatever it does to the opset."""

import numpy as np
import oracles
import pytest
import sweep
import tenon
from onnx import helper
from table import F32, F64, X

# These jump, or are steep, so the noise of int8 in their input can be any size in their output.
SENSITIVE = {"Ceil", "Floor", "Hardmax", "Mod", "Reciprocal", "Round", "Shrink", "Sign", "Tan"}
SENSITIVE |= {
    "Acos",
    "Acosh",
    "Asin",
    "Atanh",
    "Log",
    "Log1p",
    "Sqrt",
    "ThresholdedRelu",
    "ReduceProd",
}


def ordinary_cases(operator):
    """One case of each row at each of its opsets."""
    cases = {}
    for case in sweep.cases(operator):
        cases.setdefault((case.number, case.opset), case)
    return cases.values()


def with_a_layer(case, is_behind):
    """The node beside a convolution that copies its input, or behind it."""
    node, feeds, weights = case.parts()
    outputs = list(node.output)
    x = feeds.pop("x0") if is_behind else np.linspace(-1, 1, 32, dtype=F32).reshape(1, 2, 4, 4)
    image = x if x.ndim == 4 else x.reshape(1, 1, 1, -1)
    feeds["image"] = image
    weights["w"] = np.eye(image.shape[1], dtype=F32)[:, :, None, None]
    copy = "x0" if is_behind and x.ndim == 4 else "copy"
    nodes = [helper.make_node("Conv", ["image", "w"], [copy]), node]
    if not is_behind:
        outputs.append(copy)
    elif x.ndim != 4:
        weights["shape"] = np.array(x.shape, np.int64)
        nodes.insert(1, helper.make_node("Reshape", [copy, "shape"], ["x0"]))
    return sweep.model_of(nodes, feeds, weights, outputs, case.opset), feeds


def before_and_after(model, feeds, folder):
    source, destination = folder / "source.onnx", folder / "int8.onnx"
    source.write_bytes(model.SerializeToString())
    sample = {name: np.where(np.isfinite(x), x, np.zeros_like(x)) for name, x in feeds.items()}
    tenon.quantize(source, destination, [sample], calibration="min_max", progress=False)
    assert "DequantizeLinear" in tenon.inspect(destination).operators
    before, after = (tenon.load(path, exact_nan=True).run(feeds) for path in (source, destination))
    return [(before[name], after[name]) for name in before if name != "copy"]


def fault_within_noise(before, after):
    if (before.dtype, before.shape) != (after.dtype, after.shape):
        return f"{after.dtype}{after.shape} is not {before.dtype}{before.shape}"
    if before.dtype != F32:
        return None
    error, size = (np.linalg.norm(x.astype(F64)) for x in (after - before, before))
    # Results near 0 may be differences of inputs that are near 1.
    is_near = error <= 0.03 * max(size, np.sqrt(before.size))
    return None if is_near else f"an error of {error:.3g} in {size:.3g}"


def faults_of(case, folder):
    first = case.row.inputs[0] if case.row.inputs else None
    is_ordinary = type(first) is X and case.dtype == F32
    # Another layer is quantised itself, and a range that must hold the dtype's limits is useless.
    is_layer = case.row.operator in ("Conv", "ConvTranspose", "Gemm", "MatMul")
    placings = [False] if is_ordinary or not is_layer else []
    if is_ordinary and case.row.operator not in SENSITIVE and case.inputs[0][0].size > 0:
        placings.append(True)
    for is_behind in placings:
        label = f"{case}, {'behind' if is_behind else 'beside'} a layer"
        try:
            pairs = before_and_after(*with_a_layer(case, is_behind), folder)
        except tenon.Error as error:
            yield f"{label}: {error}"
            continue
        for before, after in pairs:
            if is_behind or is_layer:
                fault = fault_within_noise(before, after)
            else:
                fault = oracles.difference(after, before, before.dtype)
            if fault:
                yield f"{label}: {fault}"


def is_quantised(operator):
    """A model with such a node is refused as one that is quantised already."""
    return any(word in operator for word in ("uantize", "QLinear", "Integer", "QGemm"))


@pytest.mark.parametrize("operator", [name for name in sweep.OPERATORS if not is_quantised(name)])
def test_answers_are_kept(operator, tmp_path):
    faults = [fault for case in ordinary_cases(operator) for fault in faults_of(case, tmp_path)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
