"""The standard's functions that make arrays."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from tenon import _creation, _exchange, ops
from tenon._api_array import Array, array_of, promoted, wrap
from tenon._api_types import check_device, default_for
from tenon._array import NDArray
from tenon._dtypes import STORAGE, dtype_name
from tenon._errors import InvalidArgument

Shape = int | tuple[int, ...]


def placed(x: NDArray, device: str | None) -> Array:
    check_device(device)
    return wrap(x)


def asarray(
    obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None
) -> Array:
    """Python's floats become float64, where `tenon.asarray` makes them f32."""
    is_plain = isinstance(obj, int | float | list | tuple | range)
    if is_plain and dtype is not None and dtype_name(dtype) != "bf16":
        obj = np.asarray(obj, STORAGE[dtype_name(dtype)])
    source = obj if hasattr(obj, "__dlpack__") else np.asarray(obj)
    x = _exchange.convert(source, must_share=copy is False)
    casts = dtype is not None and dtype_name(dtype) != x.dtype
    if copy is False and (casts or is_plain):
        raise InvalidArgument("asarray: copy is False, but this needs a copy")
    is_stuck = isinstance(source, np.ndarray) and source.flags.writeable and not x.is_writable
    return placed(
        x.astype(dtype) if casts else x.copy() if copy or is_plain or is_stuck else x, device
    )


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__")
    return asarray(x, device=device, copy=copy)


def astype(x: NDArray, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    return asarray(x, dtype=dtype, device=device, copy=copy or None)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: str | None = None,
) -> Array:
    has_floats = any(isinstance(each, float) for each in (start, stop, step))
    return placed(
        _creation.arange(start, stop, step, dtype or ("f64" if has_floats else "i64")), device
    )


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    return placed(ops.linspace(start, stop, num, endpoint, dtype or "f64"), device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: Any = None,
    device: str | None = None,
) -> Array:
    return placed(ops.eye(n_rows, n_cols, k, dtype or "f64"), device)


def full(shape: Shape, fill_value: float, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(_creation.full(shape, fill_value, dtype or default_for(fill_value)), device)


def full_like(
    x: NDArray, /, fill_value: float, *, dtype: Any = None, device: str | None = None
) -> Array:
    return full(x.shape, fill_value, dtype=dtype or x.dtype, device=device)


def empty(shape: Shape, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(_creation.empty(shape, dtype or "f64"), device)


def empty_like(x: NDArray, /, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(ops.empty_like(x, dtype), device)


def ones(shape: Shape, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(_creation.ones(shape, dtype or "f64"), device)


def ones_like(x: NDArray, /, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(ops.ones_like(x, dtype), device)


def zeros(shape: Shape, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(_creation.zeros(shape, dtype or "f64"), device)


def zeros_like(x: NDArray, /, *, dtype: Any = None, device: str | None = None) -> Array:
    return placed(ops.zeros_like(x, dtype), device)


def meshgrid(*arrays: NDArray, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    return tuple(
        wrap(grid.copy()) for grid in ops.meshgrid(promoted(*arrays) if arrays else (), indexing)
    )


def tril(x: NDArray, /, *, k: int = 0) -> Array:
    return wrap(ops.tril(array_of(x), k))


def triu(x: NDArray, /, *, k: int = 0) -> Array:
    return wrap(ops.triu(array_of(x), k))
