"""The standard's functions that reduce or accumulate along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenon import _signatures, ops
from tenon._api_array import Array, array_of, floating, promoted, wrap
from tenon._api_types import UNSIGNED
from tenon._array import NDArray
from tenon._dtypes import FLOATING
from tenon._errors import InvalidArgument

Axes = int | tuple[int, ...] | None


def total_dtype(x: NDArray, dtype: Any) -> Any:
    return dtype or (x.dtype if x.dtype in FLOATING else "u64" if x.dtype in UNSIGNED else "i64")


def total(
    function: Callable[..., NDArray], x: NDArray, axis: Axes, dtype: Any, keepdims: bool
) -> Array:
    x = array_of(x)
    reduced = function(x.astype(dtype or x.dtype), axis=axis, keepdims=keepdims)
    return wrap(reduced.astype(total_dtype(x, dtype)))


def sum(x: NDArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    return total(ops.sum, x, axis, dtype, keepdims)


def prod(x: NDArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    return total(ops.prod, x, axis, dtype, keepdims)


def extreme(function: Callable[..., NDArray], x: NDArray, axis: Axes, keepdims: bool) -> Array:
    result = function(x, axis=axis, keepdims=keepdims)
    if x.size == 0 and result.size > 0:
        raise InvalidArgument(f"{function.__name__}: x {list(x.shape)} has no elements there")
    return wrap(result)


def max(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return extreme(ops.max, x, axis, keepdims)


def min(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return extreme(ops.min, x, axis, keepdims)


def argmax(x: NDArray, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return extreme(ops.argmax, x, axis, keepdims)


def argmin(x: NDArray, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return extreme(ops.argmin, x, axis, keepdims)


def all(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return wrap(ops.all(x, axis=axis, keepdims=keepdims))


def any(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return wrap(ops.any(x, axis=axis, keepdims=keepdims))


def count_nonzero(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return wrap(ops.count_nonzero(x, axis=axis, keepdims=keepdims))


def mean(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return wrap(ops.mean(floating(x), axis=axis, keepdims=keepdims))


def var(
    x: NDArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return wrap(ops.var(floating(x), correction=correction, axis=axis, keepdims=keepdims))


def std(
    x: NDArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return wrap(ops.std(floating(x), correction=correction, axis=axis, keepdims=keepdims))


def running(
    function: Callable[..., NDArray], x: NDArray, axis: int | None, dtype: Any, initial: int | None
) -> Array:
    if axis is None and x.ndim != 1:
        raise InvalidArgument(f"x {list(x.shape)} is no vector, so it needs an axis")
    y = ops.moveaxis(x.astype(total_dtype(x, dtype)), axis or 0, -1)
    y = function(y, -1)
    if initial is not None:
        y = ops.pad(y, 1, 0, value=initial)
    return wrap(ops.moveaxis(y, -1, axis or 0))


def cumulative_sum(
    x: NDArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    return running(ops.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: NDArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    return running(ops.cumprod, x, axis, dtype, 1 if include_initial else None)


def diff(
    x: NDArray,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: NDArray | None = None,
    append: NDArray | None = None,
) -> Array:
    if n < 0:
        raise InvalidArgument(f"diff: n must be 0 or more, but is {n}")
    y = ops.concat(promoted(*(each for each in (prepend, x, append) if each is not None)), axis)
    for _ in range(n):
        y = ops.slice(y, axis, 1, y.shape[axis]) - ops.slice(y, axis, 0, -1)
    return wrap(y)


def vecdot(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> Array:
    a, b = (ops.moveaxis(each, axis, -1) for each in promoted(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise InvalidArgument(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    return wrap(ops.sum(a * b, -1).astype(a.dtype))


def tensordot(x1: NDArray, x2: NDArray, /, *, axes: Any = 2) -> Array:
    a, b = promoted(x1, x2)
    return wrap(_signatures.tensordot(a, b, axes))
