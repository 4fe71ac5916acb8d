"""`inspect` lists every type and mode that Tenon lacks, and nothing that goes unused."""

import numpy as np
import pytest
import sweep
import tenon
from onnx import TensorProto, helper, numpy_helper

X = np.float32([1, -2])
PAIRS = np.complex64([1, 2])


def model_of(nodes, weights=None, opset=25):
    outputs = nodes[-1].output
    return sweep.model_of(nodes, {"x": X}, weights or {}, outputs, opset).SerializeToString()


@pytest.mark.parametrize(
    ("operator", "attribute", "value", "name"),
    [
        ("QuantizeLinear", "output_dtype", TensorProto.FLOAT4E2M1, "float4e2m1"),
        ("QuantizeLinear", "output_dtype", TensorProto.FLOAT, "f32"),
        ("QuantizeLinear", "precision", TensorProto.FLOAT8E5M2, "float8e5m2"),
        ("DequantizeLinear", "output_dtype", TensorProto.FLOAT8E4M3FN, "float8e4m3fn"),
        ("EyeLike", "dtype", TensorProto.INT4, "int4"),
        ("HannWindow", "output_datatype", TensorProto.STRING, "string"),
        ("LayerNormalization", "stash_type", TensorProto.INT16, "i16"),
        ("Attention", "softmax_precision", TensorProto.FLOAT8E5M2, "float8e5m2"),
        ("Attention", "qk_matmul_output_mode", 4, "4"),
        ("LpNormalization", "p", 3, "3"),
    ],
)
def test_a_lacking_type_or_number_is_listed(operator, attribute, value, name):
    model = model_of([helper.make_node(operator, ["x"], ["y"], **{attribute: value})])
    refusal = f"{operator} with {attribute} {name}"
    assert list(tenon.inspect(model).unsupported) == [refusal]
    with pytest.raises(tenon.Unsupported, match=refusal):
        tenon.load(model)


# Cast's round_mode bears only on a type that Tenon lacks.
NO_MODES = {"equation", "round_mode", "value_string"}
MODES = [
    (operator, schema.since_version, name)
    for operator in sweep.OPERATORS
    for schema in sweep.SCHEMAS[operator][-1:]
    for name, attribute in schema.attributes.items()
    if attribute.type == attribute.type.STRING and name not in NO_MODES
]


@pytest.mark.parametrize(("operator", "opset", "attribute"), MODES)
def test_every_unknown_mode_is_listed(operator, opset, attribute):
    node = sweep.cases(operator)[0].parts()[0]
    attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
    inputs = ["x"] * len(node.input)
    node = helper.make_node(operator, inputs, node.output, **{**attributes, attribute: "novel"})
    (refusal,) = tenon.inspect(model_of([node], opset=opset)).unsupported
    assert refusal.startswith(operator)


def test_what_only_the_node_reveals_is_listed():
    training = helper.make_node("BatchNormalization", ["x"] * 5, ["y", "a", "b", "c", "d"])
    assert "training" in tenon.inspect(model_of([training], opset=13)).unsupported[0]
    pool = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[1] * 4)
    assert "more than 3 axes" in tenon.inspect(model_of([pool])).unsupported[0]


def test_unused_constants_of_a_lacking_type_are_ignored():
    nodes = [
        helper.make_node("Constant", [], ["a"], value=numpy_helper.from_array(PAIRS)),
        helper.make_node("Constant", [], ["b"], value_string="label"),
        helper.make_node("Add", ["x", "w"], ["y"]),
    ]
    model = model_of(nodes, {"pairs": PAIRS, "deep": np.zeros([1] * 9), "w": X})
    assert not tenon.inspect(model).unsupported
    assert tenon.load(model).run({"x": X})["y"].tolist() == [2, -4]


def test_used_ones_are_listed():
    cast = helper.make_node("Cast", ["pairs"], ["y"], to=TensorProto.FLOAT)
    gives = helper.make_graph([], "gives", [], [helper.make_empty_tensor_value_info("pairs")])
    branch = helper.make_node("If", ["x"], ["y"], then_branch=gives, else_branch=gives)
    for node in (cast, branch):
        model = model_of([node], {"pairs": PAIRS})
        assert list(tenon.inspect(model).unsupported) == ["type complex64"]
