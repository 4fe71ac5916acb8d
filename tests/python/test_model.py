from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tenon
import tenon.onnx_backend
import torch
from numpy.testing import assert_allclose

W = np.array([[1, -2], [3, -4], [5, -6]], np.float32)


@pytest.fixture
def model(small_model):
    return tenon.load(small_model.SerializeToString(), precision="f32", threads=2)


def check(model, x):
    outputs = model.run({"shift": np.arange(len(x)), "x": x})
    assert list(outputs) == ["z", "a"]
    assert_allclose(outputs["z"], np.maximum(np.asarray(x, np.float32) @ W, 0), atol=1e-5)
    assert outputs["a"].tolist() == list(range(0, 2 * len(x), 2))
    return outputs


def test_a_model_describes_itself(model, small_model, tmp_path, normal):
    onnx.save(small_model, tmp_path / "small.onnx")
    assert tenon.inspect(tmp_path / "small.onnx") == model.info
    assert model.inputs[0] == tenon.ValueInfo("x", "f32", ("batch", 3), "f32[batch, 3]")
    assert model.info.operators == {"Add": 1, "MatMul": 1, "Relu": 1}
    assert "z: f32[batch, 2]" in repr(model)
    shapes = {"x": (2, 3), "shift": (2,)}
    model.prepare(shapes)
    assert "digraph" in model.graphviz(shapes)
    check(tenon.load(tmp_path / "small.onnx", compile=False), normal(2, 3))


def test_a_model_that_is_not_fused_shows_each_call(small_model, normal):
    inputs = {"x": normal(2, 3), "shift": np.arange(2)}
    for fuse in (True, False):
        model = tenon.load(small_model.SerializeToString(), fuse=fuse)
        with tenon.Profiler() as profiler:
            model.run(inputs)
        assert ("relu" in profiler.table()) != fuse


def test_any_kind_of_array_is_an_input(model, normal):
    a = normal(4, 6)
    for x in (a[:, ::2], a[::-1, :3], a[:, :3].astype(">f4"), a[:3].T, [[1, 2, 3]]):
        check(model, x)
    check(model, tenon.array(a)[:, 3:])
    assert model.run({"x": torch.ones(1, 3), "shift": [1]})["z"].tolist() == [[9, 0]]


def test_outputs_are_not_copied_and_outlive_everything(small_model):
    model = tenon.load(small_model.SerializeToString())
    z = check(model, np.ones((2, 3), np.float32))["z"]
    assert type(z) is np.ndarray and z.flags.writeable and z.flags.c_contiguous
    assert not z.flags.owndata
    check(model, np.zeros((2, 3), np.float32))
    del model
    tenon.release_memory()
    assert z.tolist() == [[9, 0]] * 2


def test_outputs_can_be_written_into_the_callers_arrays(model):
    z, inputs = np.zeros((1, 2), np.float32), {"x": [[1, 1, 1]], "shift": [0]}
    assert np.shares_memory(model.run(inputs, {"z": z})["z"], z) and z.tolist() == [[9, 0]]
    with pytest.raises(tenon.InvalidArgument, match=r"output 'z'.*negative stride"):
        model.run(inputs, {"z": z[:, ::-1]})


def test_threads_share_a_model(model, normal):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: check(model, x), [normal(1 + i % 5, 3) for i in range(200)]))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (np.ones((1, 3), "f4"), r"a dict with the keys \['x', 'shift'\]"),
        ({"x": np.ones((1, 3), "f4")}, "shift"),
        ({"image": np.ones((1, 3), "f4"), "shift": [1]}, "image"),
        ({"x": np.ones((1, 3)), "shift": [1]}, r"f32\[batch, 3\]"),
        ({"x": np.ones((1, 4), "f4"), "shift": [1]}, r"f32\[batch, 3\]"),
        ({"x": np.ones((1, 3), "c8"), "shift": [1]}, r"f32\[batch, 3\].*complex64"),
        ({"x": None, "shift": [1]}, "input 'x'"),
        ({"x": [[1, 2, 3]], "shift": [1.5]}, "input 'shift'"),
    ],
)
def test_a_wrong_input_says_what_is_expected(model, inputs, words):
    with pytest.raises(tenon.Error, match=words):
        model.run(inputs)


def test_what_cannot_be_loaded_is_refused(small_model, tmp_path):
    with pytest.raises(tenon.FileError, match="missing"):
        tenon.load(tmp_path / "missing.onnx")
    with pytest.raises(tenon.FileError):
        tenon.load(small_model.SerializeToString()[:50])
    with pytest.raises(tenon.InvalidArgument, match="precision"):
        tenon.load(small_model.SerializeToString(), precision="f8")
    small_model.graph.node[1].op_type = "Imaginary"
    assert not tenon.onnx_backend.is_compatible(small_model)
    with pytest.raises(tenon.Unsupported, match="Imaginary"):
        tenon.onnx_backend.prepare(small_model)


def test_the_backend_interface(small_model):
    backend, x = tenon.onnx_backend, np.ones((1, 3), np.float32)
    assert backend.is_compatible(small_model) and not backend.supports_device("CUDA")
    outputs = backend.run_model(small_model, [x, np.array([2])], threads=1, meant_for_others=1)
    assert (outputs[0].tolist(), outputs["a"].tolist(), len(outputs)) == ([[9, 0]], [4], 2)
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert backend.run_node(node, [x, np.float32(0.5)])[0].tolist() == [[0.5] * 3]
    with pytest.raises(tenon.InvalidArgument, match="shift"):
        backend.run_model(small_model, [x])
