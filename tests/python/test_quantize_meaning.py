"""Whatever is not a layer keeps its exact answers through the quantiser, wherever it stands."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import tenon
from onnx import helper, numpy_helper

SOFTMAXES = [
    (opset, f"y = {name} {axis} (x)")
    for name in ("Softmax", "LogSoftmax", "Hardmax")
    for opset, axis in [(9, ""), (9, "<axis = 0>"), (11, "<axis = -2>"), (12, "<axis = 3>")]
]
BROADCASTS = [
    (6, f"y = {name} <broadcast = 1, axis = 1> (x, channel)")
    for name in ("Add", "Sub", "Mul", "Div")
]
RESIZES = [
    (opset, f'y = {name} <mode = "{mode}"> (x, {scales})')
    for mode in ("nearest", "linear")
    for opset, name, scales in [
        (9, "Upsample", "up"),
        (10, "Resize", "up"),
        (10, "Resize", "down"),
        (10, "Resize", "both"),
    ]
]
# Each computes f32 y from x of [2, 3, 4, 5], in the form of its opset.
OLD_NODES = [
    *SOFTMAXES,
    *BROADCASTS,
    *RESIZES,
    (7, 'y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)'),
    (10, "s = Abs(both) y = Resize(x, s)"),
    (6, "m = Less <broadcast = 1, axis = 1> (x, channel) y = Cast <to = 1> (m)"),
    (6, "y = Add <broadcast = 1, axis = 1> (x, plane)"),
    (6, "y = PRelu(x, channel)"),
    (5, "y = Relu <consumed_inputs = [0]> (x)"),
    (4, "y = Reshape <shape = [0, -1]> (x)"),
    (3, "y = Concat(x, x)"),
    (6, "y = BatchNormalization <is_test = 1> (x, channel, channel, channel, channel)"),
    (7, "y = BatchNormalization <spatial = 0> (x, channel, channel, channel, channel)"),
    (7, "y = BatchNormalization <spatial = 0> (x, sample, sample, sample, sample)"),
    (6, "f = Flatten(x) y = Gemm <broadcast = 1, transB = 1> (f, f, one)"),
    (9, "y = Clip <min = -0.5> (x)"),
    (9, "d = Cast <to = 11> (x) e = Clip <min = -0.5, max = 0.25> (d) y = Cast <to = 1> (e)"),
    (9, "d, m = Dropout <ratio = 0.3> (x) y = Add(d, m)"),
    (11, "y = Dropout <ratio = 0.3> (x)"),
    (9, "y = OneHot(indices, depth, pair)"),
    (9, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5> (x)"),
    (9, 'y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], mode = "reflect"> (x)'),
    (9, "y = Slice <starts = [1, -3], ends = [9, -1], axes = [1, 3]> (x)"),
    (9, "y = Slice <starts = [1], ends = [2]> (x)"),
    (9, "y, i = TopK <k = 2> (x)"),
    (9, "v, i = TopK <k = 2> (x) n = Neg(v) y = Scatter <axis = 3> (x, i, n)"),
    (11, "y = ReduceSum <axes = [1, -1], keepdims = 0> (x)"),
    (11, "y = ReduceSum(x)"),
    (11, "a, y = Split <axis = 3, split = [2, 3]> (x)"),
    (11, "u = Unsqueeze <axes = [0, 2]> (x) y = Squeeze <axes = [2]> (u)"),
    (11, "e = Slice(x, zero, zero, first) y = Softmax <axis = 2> (e)"),
]
VALUES = {
    "channel": np.float32([0.5, 2, 1.5]),
    "plane": np.arange(12, dtype=np.float32).reshape(3, 4),
    "sample": np.linspace(0.5, 2, 60, dtype=np.float32).reshape(3, 4, 5),
    "up": np.float32([1, 1, 2, 2.5]),
    "down": np.float32([1, 1, 0.75, 0.625]),
    "both": np.float32([1, 1, 1.5, 0.625]),
    "one": np.float32([1]),
    "pair": np.float32([2, 7]),
    "indices": np.int64([0, -1, 2]),
    "depth": np.array(3, np.float32),
    "zero": np.int64([0]),
    "first": np.int64([1]),
}
PLACES = {
    "graph": "{nodes} out = Identity(y)",
    "branch": """out = If(yes) <then_branch = t () => (y) {{ {nodes} }},
                                else_branch = e () => (n) {{ n = Neg(x) }}>""",
    "function": "out = local.F(x, {values})",
}


def model_around(nodes, opset, values, functions=""):
    """A convolution to quantise, and beside it nodes that compute `out` from x."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>
        g (float[2, 3, 4, 5] x, bool yes) => (float[2, 2, 4, 5] c, out) {{
          c = Conv(x, w) {nodes}
        }} {functions}""")
    model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    values = {"w": np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3, 1, 1), **values}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in values.items())
    return model


def function(signature, nodes, opset):
    header = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]>'
    return f"{header} {signature} {{ {nodes} }}"


@pytest.fixture
def assert_kept(tmp_path, normal):
    def check(model):
        source, destination = tmp_path / "f32.onnx", tmp_path / "elsewhere" / "int8.onnx"
        destination.parent.mkdir()
        source.write_bytes(model.SerializeToString())
        sample = {"x": normal(2, 3, 4, 5), "yes": np.array(True)}
        expected = tenon.load(source).run(sample)["out"]
        assert tenon.quantize(source, destination, [sample]).calibrated == 1

        written = onnx.load(destination)
        written.graph.output[1].CopyFrom(helper.make_tensor_value_info("out", 1, expected.shape))
        onnx.checker.check_model(written)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        theirs = onnxruntime.InferenceSession(destination, options).run(["out"], sample)[0]
        for actual in (tenon.load(destination).run(sample)["out"], theirs):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)
        return written

    return check


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("opset", "nodes"), OLD_NODES)
def test_old_nodes_keep_their_meaning(assert_kept, opset, nodes, place):
    names = ", ".join(VALUES)
    body = function(f"F (x, {names}) => (y)", nodes, opset) if place == "function" else ""
    assert_kept(model_around(PLACES[place].format(nodes=nodes, values=names), opset, VALUES, body))


def test_known_types_and_ranks_need_no_further_nodes(assert_kept):
    nodes = "a = Clip <min = 0.0> (x) out = Softmax <axis = 3> (a)"
    written = assert_kept(model_around(nodes, 9, {}))
    assert written.opset_import[0].version == 13
    assert not {"CastLike", "Flatten"} & {node.op_type for node in written.graph.node}


def test_a_function_is_upgraded_for_the_attributes_of_each_call(assert_kept):
    inner = "c = Clip <min: float = @low> (x) y = Softmax <axis: int = @axis> (c)"
    functions = function("Inner <low, axis: int = 2> (x) => (y)", inner, 9) + function(
        "Outer <bound> (x) => (y)", "y = local.Inner <low: float = @bound, axis = 3> (x)", 9
    )
    nodes = """a = local.Inner(x) b = local.Outer <bound = 0.5> (x) d = local.Inner(a)
               e = local.Inner <low = 0.0, axis = 1> (x) out = Sum(a, b, d, e)"""
    assert len(assert_kept(model_around(nodes, 9, {}, functions)).functions) == 4


def external(folder, name, array):
    tensor = numpy_helper.from_array(array, name)
    (folder / f"{name}.bin").write_bytes(b"pad" + tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, f"{name}.bin", offset=3)
    tensor.ClearField("raw_data")
    return tensor


def hold(holder, folder, graph):
    """Makes a graph or function define `k` of 5 elements, whose data is in a file."""
    values = np.float32([1, 0, 3, 0, 5])
    sparse = helper.make_sparse_tensor(
        external(folder, "k", values[::2]), external(folder, "at", np.int64([0, 2, 4])), [5]
    )
    if holder == "initializer":
        graph.initializer.append(external(folder, "k", values))
    elif holder == "sparse_initializer":
        graph.sparse_initializer.append(sparse)
    elif holder == "fill":
        fill = external(folder, "k", values[2:3])
        graph.node.insert(0, helper.make_node("ConstantOfShape", ["five"], ["k"], value=fill))
    else:
        held = external(folder, "k", values) if holder == "value" else sparse
        graph.node.insert(0, helper.make_node("Constant", [], ["k"], **{holder: held}))


HOLDERS = ["initializer", "sparse_initializer", "value", "sparse_value", "fill"]
BODIES = {
    "graph": "out = Mul(x, k)",
    "if": PLACES["branch"].format(nodes="y = Mul(x, k)"),
    "loop": """out = Loop(two, yes, x) <body = b (int64 i, bool go, float[2, 3, 4, 5] v)
               => (bool on, float[2, 3, 4, 5] y) { on = Identity(go) y = Mul(v, k) }>""",
    "scan": """out = Scan(x) <num_scan_inputs = 1,
               body = b (float[3, 4, 5] v) => (float[3, 4, 5] y) { y = Mul(v, k) }>""",
    "function": "out = local.F(x, five)",
}


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("place", "holder"),
    [(p, h) for p in BODIES for h in HOLDERS if p != "function" or "initializer" not in h],
)
def test_external_data_is_found_wherever_a_tensor_can_be(
    assert_kept, tmp_path, place, holder, opset
):
    body = function("F (x, five) => (y)", "y = Mul(x, k)", opset) if place == "function" else ""
    model = model_around(BODIES[place], opset, {"two": np.array(2), "five": np.array([5])}, body)
    graphs = [each.g for each in model.graph.node[-1].attribute if each.HasField("g")]
    hold(holder, tmp_path, [*model.functions, *graphs, model.graph][0])
    assert_kept(model)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("is_default", [False, True])
def test_external_data_in_the_attribute_of_a_function(assert_kept, tmp_path, is_default, opset):
    body = function("F <t> (x) => (y)", "k = Constant <value: tensor = @t> () y = Mul(x, k)", opset)
    model = model_around("out = local.F(x)", opset, {}, body)
    attribute = helper.make_attribute("t", external(tmp_path, "k", np.float32([1, 2, 3, 4, 5])))
    if is_default:
        model.functions[0].ClearField("attribute")
        model.functions[0].attribute_proto.append(attribute)
    else:
        model.graph.node[-1].attribute.append(attribute)
    assert_kept(model)


def test_the_source_may_be_cut_short_during_calibration(tmp_path, normal):
    source, destination = tmp_path / "f32.onnx", tmp_path / "int8.onnx"
    onnx.save(model_around("out = Add(x, one)", 17, {**VALUES, "big": normal(1 << 20)}), source)
    sample = {"x": normal(2, 3, 4, 5), "yes": np.array(True)}
    tenon.quantize(source, destination, [sample], progress=lambda *_: source.write_bytes(b""))
    np.testing.assert_array_equal(tenon.load(destination).run(sample)["out"], sample["x"] + 1)
