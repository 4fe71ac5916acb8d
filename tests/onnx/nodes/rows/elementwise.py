"""Arithmetic, activations and casts."""

import math

import numpy as np
from onnx import TensorProto, helper
from table import (
    BOOL,
    DTYPES,
    F16,
    F32,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    INTEGERS,
    LIMITS,
    LIMITS_DOWN,
    Any,
    As,
    N,
    Of,
    W,
    X,
    node,
)

IN_F32 = "both take f64, or a constant that it needs, as f32"

erf = np.vectorize(math.erf, otypes=[F64])


def gelu(x):
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def unary():
    plain = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Exp Expm1
        Floor HardSigmoid IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu
        Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
    for operator in plain.split():
        yield node(operator, X(N, 17))
        yield node(operator, LIMITS)
    for x in (X(N, 17), LIMITS):
        yield node("Erf", x).expect(erf, IN_F32)
        yield node("Gelu", x).expect(gelu, IN_F32)
        yield node("HardSwish", x).expect(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), IN_F32)
        yield node("Shrink", x).expect(lambda x: np.where((x < -0.5) | (x > 0.5), x, 0), IN_F32)
    for operator in ("Celu", "Elu", "LeakyRelu", "Swish", "ThresholdedRelu"):
        yield node(operator, X(40), alpha=0.3)
    yield node("Gelu", X(40), approximate="tanh").expect(gelu_tanh, IN_F32)
    yield node("HardSigmoid", X(40), alpha=0.75, beta=0.25)
    yield node("IsInf", LIMITS, detect_negative=0)
    yield node("IsInf", LIMITS, detect_positive=0)
    yield node("Selu", X(40), alpha=2.0, gamma=3.0)
    yield node("Selu", Of([-30.0, 1]), alpha=1e5, gamma=0.125)
    yield node("Shrink", X(40), lambd=1.5, bias=0.5).by_reference("it takes f64 as f32")
    big = 2**53 + 1
    row = node("Shrink", Of([big, -big, 0]), bias=2.0).of(I64)
    yield row.expect([big - 2, 2 - big, 0], "both compute in a float")


def binary():
    plain = """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual
        Mul Or Sub Xor"""
    for operator in plain.split():
        yield node(operator, X(N, 5), X(N, 5))
        yield node(operator, X(2, 1, 5), W(N, 1)).at(7)
        yield node(operator, LIMITS, LIMITS_DOWN).at(7)
    row = node("Add", X(2, 3, 4), X(3), broadcast=1, axis=1).at(until=6)
    yield row.expect(lambda a, b: a + b[:, None], "neither has the attribute axis")
    yield node("Div", X(N, 5), X(N, 5, low=0.5))
    yield node("Div", LIMITS, LIMITS_DOWN).at(7).of(*FLOATS)
    yield node("Div", LIMITS, Of([[1], [2], [7]])).at(7)
    for fmod in (0, 1):
        divisors = Of(lambda dtype: [[3], [7]] if dtype.kind == "u" else [[3], [-7]])
        row = node("Mod", LIMITS, divisors, fmod=fmod).of(*INTEGERS)
        yield row.expect(np.fmod, "ONNX Runtime computes in a double") if fmod else row
    yield node("Mod", X(N, 5), X(5, low=0.5), fmod=1)
    yield node("Mod", LIMITS, LIMITS_DOWN, fmod=1).of(*FLOATS)
    yield node("Mod", LIMITS, LIMITS_DOWN).at(28).of(*FLOATS)
    for direction in ("LEFT", "RIGHT"):
        yield node("BitShift", Any(N, 4), Of([0, 1, 3, 7]), direction=direction)
    yield node("PRelu", X(N, 3, 4), W(3, 1)).at(7)
    yield node("PRelu", LIMITS, Of([2], is_fed=False)).at(7)
    row = node("PRelu", X(2, 3, 4), W(3)).at(until=6)
    yield row.expect(lambda x, a: np.where(x < 0, x * a[:, None], x), "a slope for each channel")
    yield node("GeGLU", X(N, 17), X(N, 17))
    yield node("GeGLU", X(17), X(17), approximate="tanh")
    yield node("SwiGLU", X(N, 17), X(N, 17), alpha=1.5)
    yield node("SwiGLU", Of([-17.0, 1]), Of([60000.0, 1]))


def powers():
    yield node("Pow", X(N, 5, low=0.5), X(N, 5, low=0))
    yield node("Pow", LIMITS, LIMITS_DOWN).at(7).of(*FLOATS)
    for dtype in DTYPES[1:-1]:
        yield node("Pow", X(6, 1), As(dtype, Of([0, 1, 2, 3]))).at(15)
    exact = "both compute in a double"
    for dtype in (I64, F32):
        yield (
            node("Pow", Of([3, -3]), As(dtype, Of([39])))
            .at(12)
            .of(I64)
            .expect([3**39, -(3**39)], exact)
        )
    row = node("Pow", Of([-1, -1]), As(I64, Of([2**53 + 1, 2**53 + 2]))).at(12)
    yield row.expect([-1, 1], exact)
    yield node("Pow", Of([9, 10]), As(F32, Of([0.5]))).at(12).of(I32, I64)


def variadic():
    for operator in ("Max", "Mean", "Min", "Sum"):
        yield node(operator, X(N, 5))
        yield node(operator, X(N, 5), X(N, 5), X(N, 5))
        yield node(operator, X(2, 1, 5), X(N, 1), W(5)).at(8)
        yield node(operator, LIMITS, LIMITS_DOWN).at(8)
    yield node("Sum", Of([60000.0, 256]), Of([60000.0, 1]), Of([-60000.0, 1])).of(*HALVES)
    yield node("Mean", Of([60000.0]), Of([60000.0])).of(F16)
    yield node("Where", As(BOOL, X(N, 1)), Any(N, 9), Any(9))


def clips():
    yield node("Clip", X(N, 9), min=-0.5, max=1.0).at(until=10)
    yield node("Clip", LIMITS, min=0.0).at(until=10).of(F32)
    for is_fed in (False, True):
        one, three = Of(1, is_fed), Of(3, is_fed)
        yield node("Clip", X(N, 9), one, three).at(11)
        yield node("Clip", LIMITS, one, three).at(11)
        yield node("Clip", X(9), three, one).at(11)
        yield node("Clip", X(9), None, one).at(11)
        yield node("Clip", LIMITS, Of(2**53 + 1, is_fed)).at(12).of(I64)
    yield node("Clip", X(9)).at(11)


def casts():
    # Each lies just above a tie, on which it falls if it is first rounded to another float.
    yield (
        node("Cast", Of([2**60 + 2**36 + 1]), to=TensorProto.FLOAT).of(I64).expect([2**60 + 2**37])
    )
    yield (
        node("Cast", Of([1 + 2**-11 + 2**-40]), to=TensorProto.FLOAT16).of(F64).expect([1 + 2**-10])
    )
    for dtype in DTYPES:
        to = helper.np_dtype_to_tensor_dtype(dtype)
        since = 13 if dtype == HALVES[1] else 1
        yield node("Cast", X(N, 9, low=0, high=30), to=to).at(since)
        yield node("CastLike", X(9, low=0, high=30), As(dtype, X(N)))
        # What a float beyond an integer's range becomes is not specified.
        sources = (*INTEGERS, BOOL) if dtype in INTEGERS else DTYPES
        yield node("Cast", LIMITS, to=to).at(28).of(*sources)


def rows():
    for family in (unary, binary, powers, variadic, clips, casts):
        yield from family()
