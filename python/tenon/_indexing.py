"""NumPy's indices, in the form that the library takes."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from tenon import _native, sized
from tenon._errors import Error, InvalidArgument, InvalidIndex
from tenon._exchange import convert
from tenon._types import SupportsDLPack

if TYPE_CHECKING:
    from tenon._array import NDArray

END = 2**63 - 1

Part: TypeAlias = SupportsIndex | slice | EllipsisType | SupportsDLPack | Sequence[Any] | None
Index: TypeAlias = Part | tuple[Part, ...]


def held(given: SupportsIndex) -> int:
    return max(-END, min(operator.index(given), END))


def bound_of(given: Any) -> sized.Size | None:
    if given is None or isinstance(given, _native.Size):
        return given
    try:
        return held(given)
    except TypeError:
        raise InvalidIndex("slice indices must be integers or None") from None


def part_of(part: Any) -> Any:
    """Gives None, ..., an integer, a tuple for a slice, or an NDArray."""
    if part is None or part is ... or isinstance(part, _native.Array):
        return part
    if isinstance(part, slice):
        step = bound_of(part.step)
        return bound_of(part.start), bound_of(part.stop), 1 if step is None else int(step)
    is_truth = isinstance(part, bool) or "bool" in str(getattr(part, "dtype", ""))
    if hasattr(part, "__index__") and getattr(part, "ndim", 0) == 0 and not is_truth:
        return held(part)
    try:
        array = convert(part)
    except Error as error:
        raise InvalidIndex(f"a {type(part).__name__} cannot be an index: {error}") from None
    return array.astype("i64") if isinstance(part, list | tuple) and array.size == 0 else array


def parts_of(index: Index) -> list[Any]:
    return [part_of(part) for part in (index if isinstance(index, tuple) else (index,))]


def read(x: NDArray, index: Index) -> NDArray:
    parts = parts_of(index)
    try:
        result = _native.read_at(x, parts)
    except InvalidArgument as error:
        raise InvalidIndex(*error.args) from None
    if not any(isinstance(part, _native.Array) for part in parts):
        result._source = (weakref.ref(x), parts)
    return result


def update_source(view: NDArray, change: Callable[[NDArray], NDArray]) -> bool:
    """Serves `x[index] += ...` as a write to x, if `view` came from such an x that still lives.

    A write to the view itself would not reach x's gradient, nor x if a negative step had copied.
    """
    source = getattr(view, "_source", None)
    if source is None or (x := source[0]()) is None:
        return False
    parts = source[1]
    values = change(_native.read_at(x, parts).copy())
    if view.is_writable and not values.requires_grad:
        return False
    _native.rebind(view, values)  # Meanwhile it must not count as another view of x.
    try:
        _native.write_at(x, parts, values)
    finally:
        _native.rebind(view, _native.read_at(x, parts))
    return True


def write(x: NDArray, index: Index, values: NDArray) -> None:
    try:
        _native.write_at(x, parts_of(index), values)
    except InvalidArgument:
        read(x, index)  # It raises an IndexError if the index was at fault.
        raise
