"""Files from ONNX Runtime's quantiser run on integer kernels, and give its answers."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser
import onnxruntime
import pytest
import tenon
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
network (float[2, 3, 12, 12] x) => (float[2, 10] y) {
  first = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
  active = Relu(first)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
  depthwise = Conv<pads = [1, 1, 1, 1], group = 16>(pooled, w2)
  sum = Add(depthwise, pooled)
  gate = Sigmoid(sum)
  gated = Mul(gate, sum)
  leaky = LeakyRelu(gated)
  joined = Concat<axis = 1>(leaky, pooled)
  smooth = AveragePool<kernel_shape = [2, 2]>(joined)
  mean = GlobalAveragePool(smooth)
  rows = Flatten(mean)
  hidden = MatMul(rows, w3)
  y = Gemm<transB = 1>(hidden, w4, b4)
}
"""
WEIGHTS = {
    "w1": (16, 3, 3, 3),
    "b1": (16,),
    "w2": (16, 1, 3, 3),
    "w3": (32, 20),
    "w4": (10, 20),
    "b4": (10,),
}


@pytest.fixture
def source(tmp_path, normal):
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(0.3 * normal(*shape), name))
    onnx.save(model, tmp_path / "f32.onnx")
    return tmp_path / "f32.onnx"


def without_mixed_signs(path):
    """The same model with u8 weights where x is u8, since ONNX Runtime may saturate u8 times i8."""
    model = onnx.load(path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type not in ("QLinearConv", "QLinearMatMul", "QGemm"):
            continue
        x_zero, weight, weight_zero = (constants[node.input[i]] for i in (2, 3, 5))
        if (x_zero.data_type, weight.data_type) == (onnx.TensorProto.UINT8, onnx.TensorProto.INT8):
            for tensor in (weight, weight_zero):
                raised = np.asarray(onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ 128)
                tensor.CopyFrom(onnx.numpy_helper.from_array(raised, tensor.name))
    return model.SerializeToString()


def check(path, x):
    """Compares with ONNX Runtime, and returns the operators that ran."""
    options = onnxruntime.SessionOptions()
    # Its own fused kernels would saturate on a CPU without VNNI.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(without_mixed_signs(path), options)
    (expected,) = session.run(None, {"x": x})
    model = tenon.load(path)
    model.run({"x": x})
    with tenon.Profiler() as profiler:
        y = model.run({"x": x})["y"]
    # One step of the output is 1/255 of its range.
    np.testing.assert_allclose(y, expected, atol=2.5 / 255 * np.ptp(expected))
    assert all(call.backend != "reference" for call in profiler.calls())
    return [call.op for call in profiler.calls()]


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", [QuantType.QUInt8, QuantType.QInt8])
def test_static(source, normal, form, per_channel, dtype):
    samples = iter([{"x": normal(2, 3, 12, 12)} for _ in range(4)])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    path = source.with_name("int8.onnx")
    quantization.quantize_static(
        source,
        path,
        reader,
        form,
        per_channel=per_channel,
        activation_type=dtype,
        weight_type=dtype,
    )
    ops = check(path, normal(2, 3, 12, 12))
    assert (ops.count("quantized_conv"), ops.count("quantized_linear")) == (2, 2)
    # The sum is part of the convolution before it.
    assert "add" not in ops


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic(source, normal, per_channel):
    path = source.with_name("int8.onnx")
    quantization.quantize_dynamic(
        source, path, per_channel=per_channel, weight_type=QuantType.QUInt8
    )
    ops = check(path, normal(2, 3, 12, 12))
    layers = [op for op in ops if op.startswith("quantized_")]
    assert layers == 2 * ["quantized_conv"] + 2 * ["quantized_linear"]
    assert ops[-1] == "quantized_linear"
