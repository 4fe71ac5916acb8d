"""NumPy's basic indexing, as views."""

from __future__ import annotations

import operator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from tenon import _native, ops, sized
from tenon._errors import InvalidIndex

if TYPE_CHECKING:
    from tenon._array import NDArray

END = 2**63 - 1

Part: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = Part | tuple[Part, ...]


def bound_of(given: Any, default: int) -> sized.Size:
    if isinstance(given, _native.Size):
        return given
    try:
        return default if given is None else max(-END, min(operator.index(given), END))
    except TypeError:
        raise InvalidIndex("slice indices must be integers or None") from None


def take_slice(x: NDArray, axis: int, part: slice) -> NDArray:
    start, stop, step = bound_of(part.start, 0), bound_of(part.stop, END), bound_of(part.step, 1)
    if step == 0:
        raise InvalidIndex("slice step cannot be zero")
    if step < 0:
        raise InvalidIndex("a view cannot have a negative step; tenon.flip gives a reversed copy")
    size = sized.shape(x)[axis]
    is_fixed = all(isinstance(each, int) for each in (size, start, stop))
    if part == slice(None) or (is_fixed and part.indices(size) == (0, size, 1)):
        return x
    return _native.sized_slice(x, axis, start, stop, step)


def take_position(x: NDArray, axis: int, part: SupportsIndex) -> NDArray:
    is_array = getattr(part, "ndim", 0) > 0
    if isinstance(part, bool | np.bool_) or is_array or not hasattr(part, "__index__"):
        raise InvalidIndex(
            f"an index is an integer, a slice, None or ..., not a {type(part).__name__}; "
            "tenon.gather takes arrays of indices"
        )
    position, size = operator.index(part), sized.shape(x)[axis]
    if not -size <= position < size:
        raise InvalidIndex(f"index {position} is out of range for an axis of size {int(size)}")
    return ops.select(x, axis, position)


def view_of(x: NDArray, index: Index) -> NDArray:
    parts = index if isinstance(index, tuple) else (index,)
    unnamed = x.ndim - sum(part is not None and part is not ... for part in parts)
    if unnamed < 0:
        raise InvalidIndex(f"too many indices for an array of shape {x.shape}")
    if sum(part is ... for part in parts) > 1:
        raise InvalidIndex("an index can have only one ...")
    axis = 0
    for part in parts:
        if isinstance(part, EllipsisType):
            axis += unnamed
        elif part is None:
            x = ops.unsqueeze(x, axis)
            axis += 1
        elif isinstance(part, slice):
            x = take_slice(x, axis, part)
            axis += 1
        else:
            x = take_position(x, axis, part)
    return x
