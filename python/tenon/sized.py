"""Sizes that stay open while a function is compiled, and the calls that take them.

Anywhere else they are ints, so the same code runs eagerly. `NDArray.reshape` and slices take
them too.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tenon import _native

if TYPE_CHECKING:
    from tenon._array import NDArray
    from tenon._types import ArrayLike

__all__ = ["Size", "arange", "broadcast_to", "from_array", "reshape", "shape", "to_array"]

Size: TypeAlias = int | _native.Size
"""It adds, subtracts, multiplies, divides with // and compares as an int does.

A comparison gives the answer for the present call, and the function is traced once more when a
call gives the other. Used as an int in any other way, each new value needs a trace of its own.
"""


def _define(name: str, function: Callable[[Any, Any], Any], reflected: str | None = None) -> None:
    def method(swaps: bool) -> Callable[[Any, Any], Any]:
        def apply(self: Any, other: Any) -> Any:
            if isinstance(other, int | _native.Size):
                return function(other, self) if swaps else function(self, other)
            if not isinstance(other, numbers.Number):
                return NotImplemented
            plain = getattr(operator, name)
            return plain(other, int(self)) if swaps else plain(int(self), other)

        return apply

    setattr(_native.Size, f"__{name}__", method(False))
    setattr(_native.Size, f"__{reflected or 'r' + name}__", method(True))


_define("add", _native.size_add)
_define("sub", _native.size_subtract)
_define("mul", _native.size_multiply)
_define("floordiv", _native.size_divide)
_define("truediv", lambda a, b: int(a) / int(b))
_define("pow", lambda a, b: int(a) ** int(b))
_define("mod", lambda a, b: a - a // b * b)
_define("eq", _native.size_equal, "eq")
_define("lt", _native.size_less, "gt")
_define("ge", lambda a, b: not a < b, "le")
_METHODS: dict[str, Callable[..., Any]] = {
    "neg": lambda self: 0 - self,
    "abs": lambda self: max(self, -self),
    "bool": lambda self: self != 0,
    "hash": lambda self: hash(int(self)),
    "str": lambda self: str(int(self)),
    "format": lambda self, form: format(int(self), form),
}
for _name, _method in _METHODS.items():
    setattr(_native.Size, f"__{_name}__", _method)


def shape(x: ArrayLike) -> tuple[Size, ...]:
    """As `x.shape`, which would fix the open sizes that it reads."""
    return _native.sized_shape(x)


def reshape(x: ArrayLike, shape: Sequence[Size]) -> NDArray:
    """As `tenon.reshape`."""
    return _native.sized_reshape(x, shape)


def broadcast_to(x: ArrayLike, shape: Sequence[Size]) -> NDArray:
    """As `tenon.broadcast_to`."""
    return _native.sized_broadcast_to(x, shape)


def arange(count: Size) -> NDArray:
    """The i64 vector 0, 1, ... count - 1."""
    return _native.sized_arange(count)


def to_array(sizes: Sequence[Size]) -> NDArray:
    """The sizes as an i64 vector."""
    return _native.sized_to_array(sizes)


def from_array(x: ArrayLike) -> tuple[Size, ...]:
    """The elements of an array. If it is traced, it must follow from sizes and constants alone."""
    return _native.sized_from_array(x)
