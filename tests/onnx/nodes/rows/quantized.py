"""Nodes on quantised values. Scales are powers of two where a tie could otherwise go either way."""

import numpy as np
from onnx import TensorProto, helper
from table import BF16, F16, F32, F64, HALVES, I8, I32, U8, Any, As, N, Of, W, X, f32, i32, node

ZERO = Of(3, is_fed=False)


def divided_in(dtype):
    def quantize(x, scale, zero):
        steps = (x.astype(dtype) / scale.astype(dtype)).astype(F64)
        return np.clip(np.rint(steps) + zero, 0, 255)

    return quantize


def conversions():
    wide = X(N, 4, 5, low=-40, high=40)
    for zero in (np.uint8(100), np.int8(-3)):
        yield node("QuantizeLinear", wide, f32(0.25), zero).of(F32, I32).at(until=18)
        yield node("QuantizeLinear", wide, Of(2, False), zero).at(19)
        yield node("QuantizeLinear", Any(20, nan=False), f32(0.5), zero).of(F32).at(until=25)
        yield node("com.microsoft.QuantizeLinear", wide, f32(0.25), zero)
    yield node("QuantizeLinear", wide, Of([1, 2, 4, 8], False)).at(19)
    yield node("QuantizeLinear", wide, f32([1, 2, 4, 8]), np.int8([0, 1, 2, 3])).at(13).of(F32)
    blocks = Of([[1, 2], [4, 8]], False)
    options = {"block_size": 3, "output_dtype": TensorProto.INT8}
    yield node("QuantizeLinear", X(2, 5, low=-40, high=40), blocks, **options).at(21)

    ramp, zero = Of(np.arange(4000) * 0.0317), np.uint8(0)
    scale = Of(0.5013, is_fed=False)
    unheeded = "ONNX Runtime always divides in f32"
    yield node("QuantizeLinear", ramp, scale, zero).at(19, 22).of(*HALVES)
    for dtype in HALVES:
        yield (
            node("QuantizeLinear", ramp, scale, zero)
            .at(23)
            .of(dtype)
            .expect(divided_in(dtype), unheeded)
        )
        row = node("QuantizeLinear", ramp, As(dtype, scale), zero).at(23).of(F32)
        yield row.expect(divided_in(dtype), "both divide in f32, and not in the scale's type")
    for dtype in (F16, BF16, F32, F64):
        precision = helper.np_dtype_to_tensor_dtype(dtype)
        row = node("QuantizeLinear", ramp, scale, zero, precision=precision).at(23).of(F32, F16)
        yield row.expect(divided_in(dtype), unheeded)

    yield node("DequantizeLinear", Any(N, 9), f32(0.3))
    yield node("DequantizeLinear", Any(N, 2), f32([0.3, 2]), Of([1, 7], False)).at(13).of(I8, U8)
    yield node("com.microsoft.DequantizeLinear", Any(N, 9), f32(0.3), ZERO).of(I8, U8)
    yield node("DequantizeLinear", Any(2, 5), f32([[1, 2], [0.3, 8]]), block_size=3).at(21)
    for dtype in HALVES:
        yield node("DequantizeLinear", Any(9), As(dtype, Of(0.3)), ZERO).at(19).of(I8, U8)
    # The scale is 0 as an f16.
    row = node("DequantizeLinear", Of([2**30]), f32(2.0**-30), output_dtype=TensorProto.FLOAT16)
    yield row.at(23).of(I32).expect([0], "both multiply in f32, and not in the result's type")
    yield node("DynamicQuantizeLinear", X(N, 9)).giving(3).never_empty()
    yield node("DynamicQuantizeLinear", X(9, low=1)).giving(3)


def grid(x, scale=0.125):
    return x, f32(scale), ZERO


def layers():
    result = (f32(37), ZERO)
    yield node("MatMulInteger", Any(N, 40), Any(40, 5), ZERO, ZERO)
    yield node("MatMulInteger", Any(2, 3, N), As(I8, Any(2, N, 5))).by_reference(
        "it leaves an empty sum unwritten"
    )
    row = node("MatMulInteger", Any(2, 4), Any(4, 3), Of([1, 2]), Of([3, 4, 5]))
    yield row.expect(
        lambda a, b, p, q: (i32(a) - p[:, None]) @ (i32(b) - q),
        "neither has a zero point for each row",
    )
    yield node("ConvInteger", Any(N, 2, 4, 5), Any(3, 2, 2, 2), ZERO, ZERO, pads=[1, 0, 0, 1])
    yield node("QLinearMatMul", *grid(Any(N, 9)), *grid(Any(9, 5)), *result)
    halves = (
        Any(2, 9),
        np.float16(0.125),
        ZERO,
        Any(9, 5),
        np.float16(0.125),
        ZERO,
        np.float16(37),
        ZERO,
    )
    yield node("QLinearMatMul", *halves).at(21)
    weight = grid(W(3, 2, 2, 2), [0.5, 1, 2])
    yield node(
        "QLinearConv",
        *grid(Any(N, 2, 4, 5)),
        *weight,
        f32(3.7),
        ZERO,
        i32([9, -90, 0]),
        strides=[1, 2],
    )


def microsoft():
    x, image, result = grid(Any(N, 9), 0.03125), grid(Any(N, 2, 3, 5)), (f32(0.37), ZERO)
    weight = As(I8, W(9, 5))
    for row in (
        node("QLinearAdd", *x, *grid(Any(9)), *result),
        node("QLinearMul", *x, *grid(Any(9)), *result),
        node("QLinearConcat", *result, *x, *grid(Any(2, 9)), axis=0),
        node("QLinearWhere", np.arange(9) < 4, *x, *grid(Any(9)), *result),
        node("QLinearLeakyRelu", *x, *result, alpha=0.25),
        node("QLinearSigmoid", *x, f32(1 / 250), ZERO),
        node("QLinearSoftmax", *x, f32(1 / 256), Of(0, False), opset=13, axis=-1),
        node("QLinearAveragePool", *image, *result, kernel_shape=[2, 2]),
        node("QLinearGlobalAveragePool", *image, *result),
        node("QLinearAveragePool", *image, *result, kernel_shape=[2, 2], channels_last=1),
        node("QLinearGlobalAveragePool", *image, *result, channels_last=1),
        node("QLinearConv", *image, *grid(W(4, 5, 2, 2), 0.03125), *result, channels_last=1),
        node("NhwcMaxPool", image[0], kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
        node("QGemm", *x, weight, f32(0.5), np.int8(0), i32([1, 2, 3, 4, 50]), *result, alpha=0.5),
        node("MatMulIntegerToFloat", x[0], weight, f32(0.25), f32(0.5), ZERO, None, As(F32, W(5))),
    ):
        yield (
            node(f"com.microsoft.{row.operator}", *row.inputs, **row.attributes)
            .of(U8, I8)
            .never_empty()
        )
    scales = (Of(2.0**-13), Of(2.0**-13))
    yield node("com.microsoft.MatMulIntegerToFloat", As(U8, Any(2, 9)), weight, *scales).of(F16)
    yield node("com.microsoft.DynamicQuantizeMatMul", X(N, 9), weight, f32(0.5)).never_empty()


def rows():
    for family in (conversions, layers, microsoft):
        yield from family()
