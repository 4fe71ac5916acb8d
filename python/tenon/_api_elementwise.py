"""The standard's elementwise functions that are no operators."""

from __future__ import annotations

from typing import Any

from tenon import _integers, ops
from tenon._api_array import Array, array_of, binary, floating, promoted, unary, wrap
from tenon._api_types import is_number
from tenon._array import NDArray
from tenon._dtypes import FLOATING


def sign_or_nan(x: NDArray) -> NDArray:
    """-1, 0 or 1, and NaN for NaN."""
    return ops.where(ops.isnan(x), x, ops.sign(x))


def has_sign(x: NDArray) -> NDArray:
    """Whether the sign bit is set."""
    return ops.copysign(1, x) < 0


def step_towards(a: NDArray, b: NDArray) -> NDArray:
    """The floating value next to a in the direction of b."""
    a, b = a.detach(), b.detach()
    bits = {"f64": "i64", "f32": "i32"}.get(a.dtype, "i16")
    shrinks = ops.where(a > 0, b < a, b > a) & (a != 0)
    size = ops.bitcast(ops.bitcast(ops.abs(a), bits) + (1 - 2 * shrinks.astype(bits)), a.dtype)
    moved = ops.copysign(size, ops.where(a == 0, b, a))
    return ops.where(ops.isnan(a) | ops.isnan(b), a + b, ops.where(a == b, b, moved))


acos = unary("acos", ops.acos)
acosh = unary("acosh", ops.acosh)
asin = unary("asin", ops.asin)
asinh = unary("asinh", ops.asinh)
atan = unary("atan", ops.atan)
atanh = unary("atanh", ops.atanh)
cos = unary("cos", ops.cos)
cosh = unary("cosh", ops.cosh)
exp = unary("exp", ops.exp)
expm1 = unary("expm1", ops.expm1)
log = unary("log", ops.log)
log10 = unary("log10", ops.log10)
log1p = unary("log1p", ops.log1p)
log2 = unary("log2", ops.log2)
reciprocal = unary("reciprocal", ops.reciprocal)
sin = unary("sin", ops.sin)
sinh = unary("sinh", ops.sinh)
sqrt = unary("sqrt", ops.sqrt)
tan = unary("tan", ops.tan)
tanh = unary("tanh", ops.tanh)
signbit = unary("signbit", has_sign)

abs = unary("abs", ops.abs, array_of)
ceil = unary("ceil", ops.ceil, array_of)
floor = unary("floor", ops.floor, array_of)
isfinite = unary("isfinite", ops.isfinite, array_of)
isinf = unary("isinf", ops.isinf, array_of)
isnan = unary("isnan", ops.isnan, array_of)
logical_not = unary("logical_not", ops.logical_not, array_of)
negative = unary("negative", ops.negative, array_of)
round = unary("round", ops.round, array_of)
square = unary("square", ops.square, array_of)
trunc = unary("trunc", ops.trunc, array_of)
bitwise_invert = unary("bitwise_invert", ops.bitwise_not, array_of)
sign = unary("sign", sign_or_nan, array_of)
positive = unary("positive", NDArray.copy, array_of)
real = unary("real", NDArray.copy, array_of)
conj = unary("conj", NDArray.copy, array_of)

atan2 = binary("atan2", ops.atan2, floating)
copysign = binary("copysign", ops.copysign, floating)
hypot = binary("hypot", ops.hypot, floating)
logaddexp = binary("logaddexp", ops.logaddexp, floating)
nextafter = binary("nextafter", step_towards, floating)
logical_and = binary("logical_and", ops.logical_and)
logical_or = binary("logical_or", ops.logical_or)
logical_xor = binary("logical_xor", ops.logical_xor)
maximum = binary("maximum", ops.maximum)
minimum = binary("minimum", ops.minimum)


def clip(x: NDArray, /, min: Any = None, max: Any = None) -> Array:
    y = array_of(x).copy()
    for bound, name, limit in ((min, "min", ops.maximum), (max, "max", ops.minimum)):
        if is_number(bound) and y.dtype not in FLOATING:  # It may lie beyond the dtype's range.
            y = _integers.clip(y, **{name: bound})
        elif bound is not None:
            y = limit(*promoted(y, bound)).astype(y.dtype)
    return wrap(y)


def where(condition: NDArray, x1: Any, x2: Any, /) -> Array:
    first = array_of(x1) if is_number(x1) and is_number(x2) else x1
    return wrap(ops.where(array_of(condition, "bool"), *promoted(first, x2)))
