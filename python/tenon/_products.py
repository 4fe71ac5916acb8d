"""`tensordot` with NumPy's argument."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tenon import ops
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._types import ArrayLike, Integers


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
