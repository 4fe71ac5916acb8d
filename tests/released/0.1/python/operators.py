"""Every operator, as a function and by name, with every keyword that it was released with.

With the argument "record", the release wrote files/python.json and files/python.safetensors.
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import numpy as np
import tenon
import tenon.onnx_backend
import tenon.ops

FILES = Path(__file__).resolve().parent.parent / "files"
RECORDS = sys.argv[1:] == ["record"]


def wave(*shape, phase=0):
    steps = (np.arange(int(np.prod(shape))) * 37 + phase * 53 + 11) % 181
    return (steps / 100 - 0.897).astype(np.float32).reshape(shape)


X, DY = wave(1, 2, 4, 4), wave(1, 2, 4, 4, phase=1)
SMALL, TWO, FOUR = wave(1, 2, 2, 2, phase=2), wave(2, phase=3), wave(4, phase=3)
STEP, BYTES = np.float32(0.0213), (X * 100 + 100).astype(np.uint8)
INTEGERS = {"x": np.int32([0, 5, 3]), "a": np.int32([0, 5, 3]), "b": np.int32([0, 1, 3])}
AT = np.int64([[1, 0]])
ROWS = {"x": wave(2, 3), "indices": AT, "updates": wave(1, 2)}
QUANTIZED = {"x": BYTES, "x_scale": STEP, "x_zero_point": np.uint8(100), "weight_scale": STEP}
INT8 = (wave(4, 4) * 100).astype(np.int8)

# An argument is what the rows below give, or else its default, or else one of these.
USUAL = {
    **dict.fromkeys(("x", "a", "query", "key", "value", "parameter", "first_moment"), X),
    **dict.fromkeys(("dy", "y", "b", "target", "gradient", "slope", "velocity"), DY),
    "arrays": [X, DY],
    "condition": X > 0,
    "second_moment": X + 1,
    "mean": TWO,
    "variance": TWO + 1,
    "learning_rate": np.float32(0.1),
    "step": np.int64(2),
    "weight": wave(2, 2, 1, 1),
    "logits": wave(2, 3),
    "labels": np.int64([2, 0]),
    "grid": wave(1, 4, 4, 2),
    "axis": 1,
    "boxes": np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [2, 2, 3, 3]]]),
    "scores": wave(1, 1, 3),
    "regions": np.float32([[0.2, 0.4, 2.6, 3.1]]),
    "image_indices": np.int64([0]),
    "probability": 0.5,
    "draw": np.int64(9),
    "block": 2,
}
# The rows whose first words begin an operator's name all apply, in order.
ROWS_BY_PREFIX = [
    ("acosh log sqrt pow", {"x": X + 2, "a": X + 2}),
    ("bitwise shift logical equal not_equal", INTEGERS),
    ("adaptive", {"size": [2], "dy": SMALL, "x_shape": X.shape}),
    ("avg_pool max_pool quantized_avg", {"kernel": [2], "dy": SMALL, "x_shape": X.shape}),
    ("add_n", {"x": X}),
    ("batch_norm group_norm instance_norm", {"scale": TWO, "bias": TWO}),
    ("layer_norm rms_norm", {"scale": FOUR, "bias": FOUR}),
    ("broadcast_to", {"shape": [2, 2, 4, 4]}),
    ("clip", {"min": -0.5, "max": 0.25}),
    ("conv deconv", {"bias": TWO, "x_shape": X.shape, "weight_shape": [2, 2, 1, 1]}),
    ("copy", {"dtype": "f64"}),
    ("cross_entropy mse_loss", {"dy": np.float32(2)}),
    ("depth_to_space", {"x": wave(1, 8, 1, 2), "block_size": 2}),
    ("space_to_depth", {"block_size": 2}),
    ("quantize_affine dequantize_affine", {"scale": STEP, "zero_point": np.uint8(100)}),
    ("dequantize_affine", {"x": BYTES}),
    ("einsum", {"equation": "ij,kj->ik", "operands": [wave(2, 3), wave(4, 3)]}),
    ("gather scatter one_hot", {**ROWS, "classes": 3}),
    ("gather_backward", {"dy": wave(1, 2, 3), "size": 2}),
    ("scatter_nd", {"updates": wave(1)}),
    ("gru", {"x": wave(3, 1, 2), **dict.fromkeys(("input", "weight", "recurrent"), wave(1, 6, 2))}),
    (
        "lstm",
        {"x": wave(3, 1, 2), **dict.fromkeys(("input", "weight", "recurrent"), wave(1, 8, 2))},
    ),
    ("linear", {"weight": wave(4, 4), "bias": FOUR}),
    ("pad", {"padding": [1], "mode": "reflect"}),
    ("quantized", {**QUANTIZED, "weight": INT8}),
    ("quantized_conv", {"weight": INT8.reshape(2, 2, 2, 2)}),
    (
        "quantized_add",
        {
            **dict.fromkeys("ab", BYTES),
            **dict.fromkeys(("a_scale", "b_scale", "y_scale"), STEP),
            **dict.fromkeys(("a_zero_point", "b_zero_point", "y_zero_point"), np.uint8(100)),
        },
    ),
    ("reshape", {"shape": [4, -1]}),
    ("resize", {"x": SMALL, "scale": [2.0], "mode": "linear", "x_shape": SMALL.shape}),
    ("upsample", {"scale": 2}),
    ("roi_align", {"dy": wave(1, 2, 1, 1)}),
    ("select", {"index": -1}),
    ("sgd_update", {"momentum": 0.9, "velocity": DY}),
    ("slice", {"axis": 2, "start": 1, "stop": 4, "step": 2}),
    ("split", {"sizes": [1, 3], "count": 2, "axis": 2}),
    ("sum_to", {"shape": [2, 1, 4]}),
    ("swap_axes", {"first": 1, "second": 3}),
    ("tile", {"repeats": [2]}),
    ("top_k", {"k": 2}),
    ("unsqueeze", {"axes": [1]}),
]


def argument(operator, name, *default):
    given = {}
    for prefixes, row in ROWS_BY_PREFIX:
        if operator.startswith(tuple(prefixes.split())):
            given.update(row)
    if name == "generator":
        return tenon.Generator(3)
    value = given[name] if name in given else default[0] if default else USUAL[name]
    return tenon.array(value) if isinstance(value, (np.ndarray, np.generic)) else value


def parameters_of(function):
    """Each as its name, its kind and its default, if it has one."""
    listed = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, *([] if p.default is p.empty else [p.default])] for p in listed]


def describe(module, names):
    signatures, members = {}, {}
    for name in names:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            signatures[name] = parameters_of(thing)
        elif dataclasses.is_dataclass(thing):
            members[name] = [f.name for f in dataclasses.fields(thing) if f.name[0] != "_"]
        elif hasattr(thing, "_fields"):
            members[name] = list(thing._fields)
        elif inspect.isclass(thing) and not issubclass(thing, (BaseException, tuple)):
            members[name] = [member for member in dir(thing) if member[0] != "_"]
            is_made_by_users = name not in ("Compiled", "Model", "NDArray", "BackendRep")
            for member in [*members[name], "__call__", *["__init__"] * is_made_by_users]:
                if inspect.isfunction(getattr(thing, member, None)):
                    signatures[f"{name}.{member}"] = parameters_of(getattr(thing, member))
    return {"names": list(names), "signatures": signatures, "members": members}


def record_interface():
    backend = "Outputs BackendRep supports_device is_compatible prepare run_model run_node"
    return {
        "tenon": describe(tenon, tenon.__all__),
        "tenon.onnx_backend": describe(tenon.onnx_backend, backend.split()),
        "functions": [n for n in tenon.ops.__all__ if inspect.isfunction(getattr(tenon, n))],
        "operators": {
            info.name: [info.inputs, info.outputs, info.attributes, info.differentiable]
            for info in tenon.operators()
        },
    }


def check_signature(name, function, released):
    now = json.loads(json.dumps(parameters_of(function)))
    for position, (parameter, kind, *default) in enumerate(released):
        if kind.startswith("VAR"):
            assert kind in [each[1] for each in now], (name, parameter)
            continue
        (found,) = [each for each in now if each[0] == parameter] or [None]
        assert found and found[2:][: len(default)] == default, (name, parameter)
        assert kind == "KEYWORD_ONLY" or now[position][:2] == [parameter, kind], (name, parameter)
    known = [each[0] for each in released]
    assert all(p[0] in known or p[2:] or p[1].startswith("VAR") for p in now), name


def check_module(module, released):
    for name in released["names"]:
        assert hasattr(module, name) and name in getattr(module, "__all__", [name]), name
    for name, parameters in released["signatures"].items():
        function = module
        for part in name.split("."):
            function = getattr(function, part)
        check_signature(name, function, parameters)
    for name, members in released["members"].items():
        kind = getattr(module, name)
        if hasattr(kind, "_fields"):
            assert list(kind._fields) == members, name
        elif dataclasses.is_dataclass(kind):
            assert [f.name for f in dataclasses.fields(kind)][: len(members)] == members, name
        else:
            assert set(members) <= set(dir(kind)), name


def call_function(name, parameters):
    keywords = {parameter: argument(name, parameter, *rest) for parameter, _, *rest in parameters}
    result = getattr(tenon.ops, name)(**keywords)
    if result is None:
        return [keywords["parameter"]]
    return result if isinstance(result, (list, tuple)) else [result]


def call_by_name(name, inputs, outputs, attributes, differentiable):
    info = tenon.operator_info(name)
    assert [each.rstrip("?") for each in info.inputs[: len(inputs)]] == [
        each.rstrip("?") for each in inputs
    ], name
    assert info.outputs[: len(outputs)] == outputs and info.differentiable >= differentiable, name
    now = json.loads(json.dumps(info.attributes))
    assert {key: now[key] for key in attributes} == attributes, name
    arrays = []
    for each in inputs:
        if each.endswith("..."):
            arrays += USUAL["arrays"]
        else:
            arrays.append(argument(name, each.rstrip("?"), *[None] * each.endswith("?")))
    keywords = {key: argument(name, key, value) for key, value in attributes.items()}
    results = tenon.call(name, *arrays, **keywords)[: len(outputs)]
    if outputs[-1] == "count":  # Only so many of the rows or columns before it are results.
        results[0] = tenon.slice(results[0], int(name == "nonzero"), 0, int(results[1].item()))
    return results


if RECORDS:
    (FILES / "python.json").write_text(json.dumps(record_interface()) + "\n")
released = json.loads((FILES / "python.json").read_text())
check_module(tenon, released["tenon"])
check_module(tenon.onnx_backend, released["tenon.onnx_backend"])

calls = [(call_function, n, [released["tenon"]["signatures"][n]]) for n in released["functions"]]
calls += [(call_by_name, name, facts) for name, facts in released["operators"].items()]
actual = {}
for call, name, facts in calls:
    for position, array in enumerate(call(name, *facts)):
        if array is not None:
            actual[f"{call.__name__} {name} {position}"] = array
if RECORDS:
    tenon.save_safetensors(FILES / "python.safetensors", actual)
for key, array in tenon.load_safetensors(FILES / "python.safetensors").items():
    got, expected = actual[key].numpy(), array.numpy()
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), key
    bound = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    assert (np.abs(got.astype(float) - expected) <= bound).all(), key
print(len(calls), "calls give what they did")
