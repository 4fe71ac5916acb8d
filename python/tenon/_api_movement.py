"""The standard's functions that move, choose, sort and search elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tenon import ops
from tenon._api_array import Array, array_of, promoted, wrap, writable
from tenon._array import NDArray
from tenon._errors import InvalidArgument, InvalidIndex

Axes = int | tuple[int, ...]


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: NDArray, /, shape: tuple[int, ...]) -> Array:
    return wrap(ops.broadcast_to(x, shape))


def broadcast_arrays(*arrays: NDArray) -> tuple[Array, ...]:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def concat(arrays: Sequence[NDArray], /, *, axis: int | None = 0) -> Array:
    return wrap(
        ops.concat([x.flatten() if axis is None else x for x in promoted(*arrays)], axis or 0)
    )


def stack(arrays: Sequence[NDArray], /, *, axis: int = 0) -> Array:
    return wrap(ops.stack(promoted(*arrays), axis))


def unstack(x: NDArray, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(map(wrap, ops.unstack(x, axis)))


def expand_dims(x: NDArray, /, axis: Axes = 0) -> Array:
    try:
        return wrap(ops.unsqueeze(x, axis))
    except InvalidArgument as error:
        raise InvalidIndex(*error.args) from None


def squeeze(x: NDArray, /, axis: Axes) -> Array:
    return wrap(x if axis == () else ops.squeeze(x, axis))


def flip(x: NDArray, /, *, axis: Axes | None = None) -> Array:
    return wrap(x.copy() if axis == () else ops.flip(x, axis=axis))


def moveaxis(x: NDArray, source: Axes, destination: Axes, /) -> Array:
    return wrap(ops.moveaxis(x, source, destination))


def permute_dims(x: NDArray, /, axes: tuple[int, ...]) -> Array:
    return wrap(ops.transpose(x, axes))


def matrix_transpose(x: NDArray, /) -> Array:
    return wrap(x).mT


def reshape(x: NDArray, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Array:
    result = ops.reshape(x.copy() if copy else x, shape)
    if copy is False and x.size > 0 and not result.shares_storage(x):
        raise InvalidArgument("reshape: copy is False, but this needs a copy")
    return writable(result, x)


def repeat(x: NDArray, repeats: int | NDArray, /, *, axis: int | None = None) -> Array:
    return wrap(ops.repeat(x, repeats, axis))


def roll(x: NDArray, /, shift: Axes, *, axis: Axes | None = None) -> Array:
    return wrap(x.copy() if axis == () else ops.roll(x, shift, axis=axis))


def tile(x: NDArray, repetitions: tuple[int, ...], /) -> Array:
    return wrap(ops.tile(x, repetitions))


def take(x: NDArray, indices: NDArray, /, *, axis: int | None = None) -> Array:
    if axis is None and x.ndim != 1:
        raise InvalidArgument(f"take: x {list(x.shape)} is no vector, so it needs an axis")
    return wrap(ops.gather(x, array_of(indices, "i64"), axis or 0))


def take_along_axis(x: NDArray, indices: NDArray, /, *, axis: int = -1) -> Array:
    source, places = (ops.moveaxis(each, axis, -1) for each in (x, array_of(indices, "i64")))
    rows = broadcast_shapes(source.shape[:-1], places.shape[:-1])
    source, places = (ops.broadcast_to(each, (*rows, each.shape[-1])) for each in (source, places))
    return wrap(ops.moveaxis(ops.gather_elements(source, places, -1), -1, axis))


def nonzero(x: NDArray, /) -> tuple[Array, ...]:
    if x.ndim == 0:
        raise InvalidArgument("nonzero: x needs at least one axis")
    return tuple(map(wrap, x.nonzero()))


def sort(x: NDArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    return wrap(ops.sort(x, axis, descending))


def argsort(
    x: NDArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Array:
    return wrap(ops.argsort(x, axis, descending))


def searchsorted(
    x1: NDArray,
    x2: Any,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: NDArray | None = None,
) -> Array:
    rising, values = promoted(x1 if sorter is None else take(x1, sorter), x2)
    return wrap(ops.searchsorted(rising, values, side))


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Array:
    values, members = promoted(x1, x2)
    rising = ops.sort(members.flatten())
    found = ops.searchsorted(rising, values) < ops.searchsorted(rising, values, "right")
    return wrap((found & ~ops.isnan(values)) ^ bool(invert))


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: NDArray, /) -> UniqueAll:
    return UniqueAll(*map(wrap, ops.unique_all(x)))


def unique_counts(x: NDArray, /) -> UniqueCounts:
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: NDArray, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: NDArray, /) -> Array:
    return wrap(ops.unique(x))
