"""The functions whose arguments in NumPy are of a kind that C++ does not have."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

from tenon import ops
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._types import ArrayLike, Integers


def meshgrid(*vectors: ArrayLike, indexing: Literal["ij", "xy"] = "ij") -> list[NDArray]:
    """For each vector a read-only view that repeats it over the grid that they all span.

    indexing: With "ij" vector i varies along axis i. With "xy" the first two axes change places.
    """
    return ops.meshgrid(vectors, indexing)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[Integers] = 2) -> NDArray:
    """The sums of products over some axes. The result has the other axes of a, then those of b.

    axes: How many of the last axes of a meet the first of b, or a pair with the axes of each.
    """
    given: Any = axes
    if isinstance(given, Integral) and int(given) >= 0:
        return ops.tensordot(a, b, range(-int(given), 0), range(int(given)))
    if not isinstance(given, Sequence) or len(given) != 2:
        raise InvalidArgument(f"tensordot: axes must be a count or a pair, but is {axes!r}")
    return ops.tensordot(a, b, *given)
