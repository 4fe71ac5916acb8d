"""The keywords that Python's functions have beyond those of C++."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tenon._errors import InvalidArgument
from tenon._native import operators

if TYPE_CHECKING:
    from tenon._creation import Generator
    from tenon._types import ArrayLike, Integers


def is_empty(axes: Any) -> bool:
    return axes is None or (isinstance(axes, tuple | list) and not axes)


def chosen_axes(axes: Integers, axis: Integers) -> Integers:
    if not is_empty(axes):
        raise InvalidArgument("give axis or axes, not both")
    if is_empty(axis):
        raise InvalidArgument("axis must name at least one axis")
    return axis


def reduction_of(
    x: ArrayLike, axes: Integers, keep_dims: bool, axis: Integers | None, keepdims: bool | None
) -> tuple[ArrayLike, Integers, bool]:
    """As in NumPy, axis=() reduces nothing, whereas axes=() reduces everything."""
    if axis is not None and is_empty(axis) and is_empty(axes):
        return operators.unsqueeze(x, 0), 0, False
    return x, axes if axis is None else chosen_axes(axes, axis), keep_dims or bool(keepdims)


def generator_of(seed: int | Generator) -> Generator:
    from tenon._creation import Generator  # That module needs the operators first.

    return seed if isinstance(seed, Generator) else Generator(seed)
