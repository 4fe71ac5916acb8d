"""Parts of a model, its metadata, and the calls that programs make of ONNX Runtime."""

import threading

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

X = {"x": np.float32([[1, -2, 3], [-4, 5, 6]]), "rows": np.array([1])}


@pytest.fixture(scope="module")
def file():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21], producer_name: "maker", producer_version: "2",
         domain: "org.example", model_version: 7, doc_string: "Two heads.",
         metadata_props: ["names": "{0: 'cat', 1: 'äffchen'}"]>
        heads (float[batch, 3] x, int64[?] rows) => (float[batch, 3] waves, float[?, 3] picked)
        <float two = {2}> {
          inner = Mul(x, two)
          waves = Sin(inner)
          picked = Gather(inner, rows)
        }""")
    model.graph.doc_string = "Its graph."
    return model.SerializeToString()


def test_a_part_computes_only_what_it_needs(file):
    whole = tenon.load(file)
    part = whole.with_outputs(["waves"])
    assert [value.name for value in part.inputs] == ["x"] and part.outputs == whole.outputs[:1]
    with tenon.Profiler() as profiler:
        results = part.run(X | {"rows": np.array([99])})
    assert [call.op for call in profiler.calls()] == ["fused_elementwise"]
    assert_array_equal(results["waves"], whole.run(X)["waves"])
    assert list(part.run({"x": X["x"]})) == ["waves"]
    with pytest.raises(tenon.InvalidArgument, match="no input 'row'"):
        part.run({"x": X["x"], "row": X["rows"]})


def test_inner_values_inputs_and_weights_have_names(file):
    part = tenon.load(file).with_outputs(["waves"]).with_outputs(["inner", "two", "x", "inner"])
    inner, two, x = part.run(X).values()
    assert_array_equal(inner, 2 * X["x"])
    assert two == 2 and not np.shares_memory(x, X["x"])
    for names, words in ((["ghost"], "no value 'ghost'"), ([], "at least one")):
        with pytest.raises(tenon.InvalidArgument, match=words):
            part.with_outputs(names)


def test_parts_share_their_packed_weights():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[32, 512] x) => (y, z) { y = MatMul(x, w) z = Sin(y) }""")
    weight = np.random.default_rng(0).random((512, 512), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    session, x = tenon.InferenceSession(model.SerializeToString()), {"x": weight[:32]}
    before = tenon.memory_stats().packed_bytes
    y, _ = session.run(None, x)
    packed = tenon.memory_stats().packed_bytes
    assert packed > before
    assert_array_equal(session.run(["y"], x)[0], y)
    assert tenon.memory_stats().packed_bytes == packed


def test_a_session_takes_narrow_integers_and_a_vector_for_a_scalar():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (int4[2] q, float scale) => (y) { y = DequantizeLinear(q, scale) }""")
    inputs = {"q": np.array([-8, 3], ml_dtypes.int4), "scale": np.float32([2])}
    assert tenon.InferenceSession(model.SerializeToString()).run(None, inputs)[0].tolist() == [
        -16,
        6,
    ]


def test_a_sequence_cannot_be_asked_for():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[2] x) => (y) { rows = SplitToSequence(x) y = SequenceLength(rows) }""")
    with pytest.raises(tenon.Unsupported, match="'rows' is a sequence"):
        tenon.InferenceSession(model.SerializeToString()).run(["rows"], {"x": [1, 2]})


def test_a_part_outlives_its_model(file):
    part = tenon.load(file).with_outputs(["picked"])
    assert_array_equal(part.run(X)["picked"], [[-8, 10, 12]])


@pytest.mark.parametrize("maker", [tenon, onnxruntime])
def test_a_session_answers_as_onnx_runtime_does(file, maker):
    options = maker.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = maker.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    ours = tenon.InferenceSession(file, options, providers=tenon.get_available_providers())
    theirs = onnxruntime.InferenceSession(file, providers=ours.get_providers())

    for names in (None, [], ["picked"], ["picked", "waves"], ("waves", "waves")):
        results = ours.run(names, X, maker.RunOptions())
        assert isinstance(results, list)
        for result, right in zip(results, theirs.run(names, X), strict=True):
            assert_allclose(result, right, rtol=1e-6, strict=True)
    assert_allclose(ours.run(["picked"], {"x": [[1, 2, 3]], "rows": [0]})[0], [[2, 4, 6]])

    for ports in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        described = [
            [(port.name, port.type, port.shape) for port in getattr(session, ports)()]
            for session in (ours, theirs)
        ]
        assert described[0] == described[1]
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name) and value


def test_a_session_takes_paths_providers_and_the_options_of_load(file, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(file)
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    session = tenon.InferenceSession(path, providers=providers, backend="reference")
    session.run(None, X)
    assert tenon.last_call().backend == "reference"
    with pytest.warns(UserWarning, match="not on CUDAExecutionProvider"):
        tenon.InferenceSession(str(path), None, providers[:1])
    with pytest.raises(tenon.InvalidArgument, match="must be SessionOptions"):
        tenon.InferenceSession(path, providers)
    with pytest.raises(tenon.InvalidArgument, match="must be a list"):
        session.run("waves", X)


def test_run_options_stop_a_run():
    endless = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]> g (bool go) => (bool y) {
          y = Loop("", go, go) <body = b (i, on, a) => (on, a) {}> }""")
    session, options = tenon.InferenceSession(endless.SerializeToString()), tenon.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.Cancelled):
        session.run(None, {"go": np.array(True)}, options)
    options.terminate = False
    assert not session.run(None, {"go": np.array(False)}, options)[0]
