"""The standard's extension for linear algebra, which is `tenon.array_api.linalg`."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from tenon import ops
from tenon._api_array import Array, floating, matmul, promoted, wrap, writable
from tenon._api_movement import matrix_transpose
from tenon._api_reductions import Axes, tensordot, total, vecdot
from tenon._api_types import finfo
from tenon._array import NDArray
from tenon._errors import InvalidArgument

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QrResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SvdResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def det(x: NDArray, /) -> Array:
    return wrap(ops.det(floating(x)))


def eigvalsh(x: NDArray, /) -> Array:
    return wrap(ops.eigvalsh(floating(x)))


def inv(x: NDArray, /) -> Array:
    return wrap(ops.inv(floating(x)))


def svdvals(x: NDArray, /) -> Array:
    return wrap(ops.svdvals(floating(x)))


def cholesky(x: NDArray, /, *, upper: bool = False) -> Array:
    return wrap(ops.cholesky(floating(x), upper))


def eigh(x: NDArray, /) -> EighResult:
    return EighResult(*map(wrap, ops.eigh(floating(x))))


def qr(x: NDArray, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QrResult:
    return QrResult(*map(wrap, ops.qr(floating(x), mode)))


def slogdet(x: NDArray, /) -> SlogdetResult:
    return SlogdetResult(*map(wrap, ops.slogdet(floating(x))))


def svd(x: NDArray, /, *, full_matrices: bool = True) -> SvdResult:
    return SvdResult(*map(wrap, ops.svd(floating(x), full_matrices)))


def solve(x1: NDArray, x2: NDArray, /) -> Array:
    a, b = map(floating, promoted(x1, x2))
    return wrap(ops.solve(a, b))


def diagonal(x: NDArray, /, *, offset: int = 0) -> Array:
    return writable(ops.diagonal(x, offset, -2, -1), x)


def trace(x: NDArray, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return total(ops.sum, ops.diagonal(x, offset, -2, -1), -1, dtype, False)


def outer(x1: NDArray, x2: NDArray, /) -> Array:
    a, b = promoted(x1, x2)
    return wrap(ops.outer(a, b))


def cross(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> Array:
    a, b = (ops.moveaxis(each, axis, -1) for each in promoted(x1, x2))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise InvalidArgument(
            f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements, not 3"
        )
    product = a.roll(-1, -1) * b.roll(1, -1) - a.roll(1, -1) * b.roll(-1, -1)
    return wrap(ops.moveaxis(product, -1, axis))


def vector_norm(
    x: NDArray, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    return wrap(ops.norm(floating(x), p=ord, axis=axis, keepdims=keepdims))


def matrix_norm(x: NDArray, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    x = floating(x)
    if ord in ("fro", "nuc"):
        y = ops.matrix_norm(x, "frobenius" if ord == "fro" else "nuclear")
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        parts = ops.svdvals(x) if abs(ord) == 2 else ops.sum(abs(x), -2 if abs(ord) == 1 else -1)
        y = ops.norm(parts, math.copysign(math.inf, ord), -1)
    else:
        raise InvalidArgument(f"matrix_norm: there is no norm of the order {ord!r}")
    return wrap(y[..., None, None] if keepdims else y)


def matrix_power(x: NDArray, n: int, /) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise InvalidArgument(f"matrix_power: the matrices of x {list(x.shape)} must be square")
    if n == 0:
        return wrap(ops.broadcast_to(ops.eye(x.shape[-1], dtype=x.dtype), x.shape).copy())
    base = inv(x) if n < 0 else x
    result = base.copy()
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return wrap(result)


def count_as_nonzero(values: NDArray, x: NDArray, rtol: Any) -> NDArray:
    """Which singular values stand out from the rounding errors of the largest."""
    share = max(x.shape[-2:]) * finfo(values).eps if rtol is None else rtol
    return values > values[..., :1] * floating(share).astype(values.dtype)[..., None]


def matrix_rank(x: NDArray, /, *, rtol: Any = None) -> Array:
    return wrap(ops.sum(count_as_nonzero(svdvals(x), x, rtol), -1))


def pinv(x: NDArray, /, *, rtol: Any = None) -> Array:
    u, values, vh = svd(x, full_matrices=False)
    inverses = ops.where(count_as_nonzero(values, x, rtol), 1 / values, 0)
    return wrap(vh.mT @ (inverses[..., None] * u.mT))
