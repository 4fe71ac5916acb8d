"""The quantiser's files, run by ONNX Runtime and by Tenon."""

import json
import os
import re
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import tenon

NETWORK = """
<ir_version: 6, opset_import: ["" : OPSET]>
network (float[batch, 3, 12, 12] x) => (float[batch, 5] y) {
  [stem] a = Conv <pads = [1, 1, 1, 1]> (x, stem)
  [norm] b = BatchNormalization(a, gain, shift, centre, spread)
  c = Relu(b)
  d = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
  [grouped] e = Conv <group = 2, pads = [1, 1, 1, 1]> (d, grouped, shift)
  f = Add(e, d)
  g = Relu(f)
  [left] h = Conv(g, point)
  i = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (g)
  j = Concat <axis = 1> (h, i)
  [mix] k = Conv(j, mix)
  l = GlobalAveragePool(k)
  m = Flatten(l)
  [head] y = Gemm <transB = 1> (m, head, offset)
}
"""
NETWORK_WEIGHTS = {
    "stem": (8, 3, 3, 3),
    **dict.fromkeys(("gain", "shift", "centre", "spread"), (8,)),
    "grouped": (8, 4, 3, 3),
    "point": (8, 8, 1, 1),
    "mix": (16, 16, 1, 1),
    "head": (5, 16),
    "offset": (5,),
}
TRANSFORMER = """
<ir_version: 6, opset_import: ["" : OPSET]>
block (float[batch, length, 16] x) => (float[batch, length, 16] y) {
  [query] q = MatMul(x, wq)
  [key] k = MatMul(x, wk)
  kt = Transpose <perm = [0, 2, 1]> (k)
  s = MatMul(q, kt)
  p = Softmax <axis = 2> (s)
  a = MatMul(p, x)
  shared = Transpose(wq)
  [out] o = MatMul(a, shared)
  y = Add(bias, o)
}
"""
TRANSFORMER_WEIGHTS = {"wq": (16, 16), "wk": (16, 16), "bias": (16,)}


@pytest.fixture
def write(tmp_path, normal):
    def write_model(text=NETWORK, shapes=NETWORK_WEIGHTS, opset=17, edit=None, **saving):
        weights = {name: normal(*shape) * np.float32(0.2) for name, shape in shapes.items()}
        if "spread" in weights:
            weights["spread"] = np.abs(weights["spread"]) + np.float32(0.01)
        if edit:
            edit(weights)
        model = onnx.parser.parse_model(text.replace("OPSET", str(opset)))
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(v, k) for k, v in weights.items()
        )
        onnx.save(model, tmp_path / "f32.onnx", **saving)
        return tmp_path / "f32.onnx", tmp_path / "int8.onnx"

    return write_model


@pytest.fixture
def images(normal):
    return [{"x": normal(4, 3, 12, 12)} for _ in range(6)]


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def assert_close(source, destination, sample, tolerance=0.03):
    onnx.checker.check_model(destination, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI, ONNX Runtime's products of u8 and i8 would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    expected = tenon.load(source).run(sample)["y"]
    theirs = onnxruntime.InferenceSession(destination, options).run(None, sample)[0]
    assert np.linalg.norm(theirs - expected) <= tolerance * np.linalg.norm(expected)
    ours = tenon.load(destination).run(sample)["y"]
    assert np.linalg.norm(ours - expected) <= tolerance * np.linalg.norm(expected)


def layers_run(path, sample):
    """Each layer of a warm run, as its operator and the dtypes of its first two inputs."""
    model = tenon.load(path)
    model.run(sample)
    with tenon.Profiler() as profiler:
        model.run(sample)
    layers = []
    for call in profiler.calls():
        assert call.backend != "reference"
        if call.op.endswith(("conv", "linear")):
            assert call.backend == "onednn" or call.implementation.startswith("int8_")
            layers.append((call.op, *re.findall(r"(\w+)\[", call.inputs)[:2]))
    return layers


def test_written_files_run_on_the_int8_kernels(write, images, normal):
    convolutions = 4 * [("quantized_conv", "u8", "i8")]
    # A weight of at most 64 elements would stay in f32.
    wider = {"point": (16, 8, 1, 1), "mix": (16, 24, 1, 1)}
    source, destination = write(shapes=NETWORK_WEIGHTS | wider)
    tenon.quantize(source, destination, images)
    assert layers_run(destination, images[0]) == [*convolutions, ("quantized_linear", "u8", "i8")]

    row = {"x": images[0]["x"][:1]}
    tenon.quantize(source, destination, [row])
    assert layers_run(destination, row) == [*convolutions, ("quantized_linear", "f32", "i8")]

    tokens = {"x": normal(2, 9, 16)}
    source, destination = write(TRANSFORMER, TRANSFORMER_WEIGHTS)
    tenon.quantize(source, destination, [tokens])
    assert set(layers_run(destination, tokens)) == {("quantized_linear", "u8", "i8")}


@pytest.mark.parametrize(
    ("calibration", "opset"), [("min_max", 17), ("percentile", 9), ("entropy", 12)]
)
def test_a_network_stays_in_int8_between_its_convolutions(write, images, calibration, opset):
    source, destination = write(opset=opset)
    summary = tenon.quantize(source, destination, iter(images), calibration=calibration)
    assert summary == tenon.QuantizeSummary(5, 0, 0, 0, destination.stat().st_size)
    assert_close(source, destination, images[0])

    model = onnx.load(destination)
    assert model.opset_import[0].version == max(opset, 13)
    makers = {node.output[0]: node for node in model.graph.node}
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    assert "BatchNormalization" not in operators(destination)
    for node in model.graph.node:
        if node.op_type in ("Conv", "Gemm", "Add", "Concat", "MaxPool", "AveragePool"):
            assert {makers[name].op_type for name in node.input} == {"DequantizeLinear"}, node.name
        if node.op_type == "QuantizeLinear":
            assert weights[node.input[2]].dtype == np.uint8
        if node.op_type == "Conv":
            elements, scales, _ = (weights[name] for name in makers[node.input[1]].input)
            assert (elements.dtype, scales.shape) == (np.int8, elements.shape[:1])
            assert (np.abs(elements).max(axis=(1, 2, 3)) == 127).all()


def test_a_layer_with_one_row_keeps_f32_activations(write, images):
    source, destination = write(save_as_external_data=True, size_threshold=0)
    samples = [{"x": image[None]} for sample in images for image in sample["x"]]
    summary = tenon.quantize(source, destination, samples)
    assert (summary.calibrated, summary.weight_only) == (4, 1)
    assert onnx.load(destination).graph.node[-1].input[0] == "m"
    assert_close(source, destination, samples[0])


@pytest.mark.parametrize("opset", [11, 17])
def test_a_transformer_measures_its_scales_as_it_runs(write, normal, opset):
    source, destination = write(TRANSFORMER, TRANSFORMER_WEIGHTS, opset)
    assert tenon.quantize(source, destination, [{"x": normal(2, 9, 16)}]).dynamic == 3
    counts = operators(destination)
    assert [counts[name] for name in ("DynamicQuantizeLinear", "MatMulInteger", "MatMul")] == [
        2,
        3,
        2,
    ]
    assert onnx.load(destination).opset_import[0].version == opset
    assert_close(source, destination, {"x": normal(1, 30, 16)}, 0.05)


def test_named_nodes_stay_in_f32(write, images):
    source, destination = write()
    assert tenon.quantize(source, destination, images, keep_f32=["stem+norm", "mix"]).kept == 2
    weights = {node.name: node.input[1:2] for node in onnx.load(destination).graph.node}
    assert (weights["stem"], weights["mix"]) == (["stem"], ["mix"])
    assert_close(source, destination, images[0])


@pytest.mark.parametrize("calibration", ["percentile", "entropy"])
def test_an_outlier_does_not_stretch_the_range(write, normal, calibration):
    source, destination = write()
    samples = [{"x": normal(64, 3, 12, 12)}]
    samples[0]["x"][0, 0, 0, 0] = 60
    ranges = []
    for method in ("min_max", calibration):
        tenon.quantize(source, destination, samples, calibration=method, percentile=99.99)
        (scale,) = (
            each for each in onnx.load(destination).graph.initializer if each.name == "x_scale"
        )
        ranges.append(255 * onnx.numpy_helper.to_array(scale))
    assert ranges[0] == pytest.approx(np.ptp(samples[0]["x"]), rel=1e-5)
    assert 6 < ranges[1] < 20


@pytest.mark.parametrize("calibration", ["min_max", "percentile", "entropy"])
def test_constant_and_empty_channels(write, images, calibration):
    def edit(weights):
        weights["gain"][0] = 0
        weights["grouped"][1] = 0
        weights["grouped"][2] = 1e-30
        weights["point"][:] = 0

    source, destination = write(edit=edit)
    for samples in (images, [{"x": np.zeros((2, 3, 12, 12), np.float32)}]):
        tenon.quantize(source, destination, samples, calibration=calibration)
        assert_close(source, destination, samples[0])


def test_bad_input_leaves_the_destination_alone(write, images, normal, tmp_path):
    source, destination = write()
    destination.write_bytes(b"old")
    cases = [
        ([], {}, "no samples"),
        (images[0], {}, "iterable of input dicts"),
        ([images[0], {"x": normal(4, 3, 9, 12)}], {}, r"sample 1: .*f32\[4, 3, 9, 12\]"),
        ([{"z": normal(1)}], {}, "sample 0: .*no input 'z'"),
        ([*images, {"x": images[0]["x"] * np.nan}], {}, "sample 6: the input 'x' holds NaN"),
        ([{"x": images[0]["x"] * np.inf}], {}, "'x' holds NaN or infinity"),
        (images, {"keep_f32": ["tail"]}, "no node named 'tail'"),
        (images, {"percentile": 0.99}, "percentile must be"),
        (images, {"calibration": "best"}, "min_max"),
    ]
    for samples, options, message in cases:
        with pytest.raises(tenon.InvalidArgument, match=message):
            tenon.quantize(source, destination, samples, **options)
    with pytest.raises(tenon.InvalidArgument, match="destination is the source"):
        tenon.quantize(source, source, images)
    with pytest.raises(tenon.FileError, match="missing"):
        tenon.quantize(source, tmp_path / "missing" / "int8.onnx", images)
    with pytest.raises(ZeroDivisionError):
        tenon.quantize(source, destination, images, progress=lambda done, _: 1 / (3 - done))
    assert destination.read_bytes() == b"old"
    assert sorted(tmp_path.iterdir()) == [source, destination]


def test_progress_counts_every_run(write, images, capsys):
    seen = []
    tenon.quantize(*write(), images, progress=lambda *counts: seen.append(counts))
    assert seen == [(done, 12) for done in range(1, 13)]
    tenon.quantize(*write(), images, calibration="min_max", progress=True)
    assert capsys.readouterr().err.endswith("#] 6/6\n")


def test_a_model_in_bf16_gives_f32(write, images):
    source, _ = write()
    expected = tenon.load(source).run(images[0])["y"]
    model = tenon.load(source, precision="bf16", keep_f32=["stem"])
    with tenon.Profiler() as profiler:
        result = model.run(images[0])["y"]
    assert result.dtype == np.float32
    assert np.linalg.norm(result - expected) <= 0.02 * np.linalg.norm(expected)
    lowered = [call.name for call in profiler.calls() if call.inputs.startswith("bf16")]
    assert ("mix" in lowered) == tenon.system_info().fast_bf16
    assert not any("stem" in name for name in lowered)
    with pytest.raises(tenon.InvalidArgument, match="no node named 'tail'"):
        tenon.load(source, precision="bf16", keep_f32=["tail"])


@pytest.fixture
def tool(tmp_path):
    if "TENON_TOOL" not in os.environ:
        pytest.skip("this build has no tool")

    def run(line, status=0):
        command = [os.environ["TENON_TOOL"], *line.split(), "--json"]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    return run


def test_the_tool_names_the_layer_that_int8_hurts(write, images, tool, tmp_path):
    def edit(weights):
        # Two large taps on equal channels cancel, and leave the other taps one or two steps.
        weights["point"][1] = weights["point"][0]
        weights["mix"][:, :2, 0, 0] = 60, -60

    write(edit=edit)
    np.save(tmp_path / "images.npy", np.concatenate([sample["x"] for sample in images]))
    samples = "-s images.npy --batch 5"
    summary = tool(f"quantize f32.onnx int8.onnx {samples} --calibration min_max")
    assert (summary["samples"], summary["calibrated"]) == (5, 5)
    report = tool(f"accuracy f32.onnx int8.onnx {samples} --top 2")
    assert len(report["costliest"]) == 2
    assert report["costliest"][0]["name"] == "mix"
    assert report["costliest"][0]["added_error"] > 0.1 > report["costliest"][1]["added_error"]

    tool(f"quantize f32.onnx mended.onnx {samples} --keep-f32 mix")
    mended = tool(f"accuracy f32.onnx mended.onnx {samples}")
    assert max(layer["error"] for layer in mended["layers"]) < 0.05

    x = {"x": np.load(tmp_path / "images.npy")}
    a, b = (tenon.load(tmp_path / name).run(x)["y"].ravel() for name in ("f32.onnx", "int8.onnx"))
    error = np.linalg.norm(a - b) / np.linalg.norm(a)
    assert report["outputs"][0]["error"] == pytest.approx(error, rel=0.01)


def test_the_tool_knows_files_by_extensions_in_either_case(write, images, tool, tmp_path):
    write()
    (tmp_path / "samples" / "folder.npy").mkdir(parents=True)
    (tmp_path / "samples" / "._a.npy").write_bytes(b"\0\5\x16\7Mac OS X")
    tenon.save_npy(tmp_path / "samples" / "a.npy", images[0]["x"])
    tenon.save_npy(tmp_path / "samples" / "B.NPY", images[1]["x"])
    tenon.save_safetensors(tmp_path / "samples" / "C.SafeTensors", images[2])
    assert tool("quantize f32.onnx int8.onnx -s samples")["samples"] == 3
    tool("run f32.onnx -i samples/C.SafeTensors -o Y.NPY -o Y.SAFETENSORS")
    saved = tenon.load_safetensors(tmp_path / "Y.SAFETENSORS")["y"]
    np.testing.assert_array_equal(np.load(tmp_path / "Y.NPY"), saved.numpy())


def test_the_tool_reports_on_bf16(write, images, tool, tmp_path):
    write()
    (tmp_path / "samples").mkdir()
    assert "no samples" in tool("quantize f32.onnx int8.onnx -s samples", 1)["error"]["message"]
    for index, sample in enumerate(images):
        tenon.save_safetensors(tmp_path / "samples" / f"{index}.safetensors", sample)
    assert tool("accuracy f32.onnx -s samples", 2)["error"]["kind"] == "usage"
    report = tool("accuracy f32.onnx --precision bf16 -s samples")
    assert report["samples"] == 6
    assert report["outputs"][0]["cosine"] > 0.999
    assert report["layers"][0]["name"].startswith("stem+norm")
    if tenon.system_info().fast_bf16:
        assert all(1e-4 < layer["error"] < 0.02 for layer in report["layers"])
