"""The arrays of the standard's namespace, and the elementwise functions behind their operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tenon import _exchange, _native, ops
from tenon._api_types import NAMED, default_for, is_number, result_type
from tenon._array import NDArray, is_operand
from tenon._dtypes import FLOATING, DType
from tenon._errors import InvalidArgument
from tenon._indexing import Index

Binary = Callable[[Any, Any], "Array"]


def wrap(x: NDArray) -> Array:
    result: Array = x if isinstance(x, Array) else _native.as_subclass(x, Array)
    return result


def writable(result: NDArray, source: NDArray) -> Array:
    """The standard lets a view be a copy, but not one that refuses writes."""
    return wrap(result.copy() if source.is_writable and not result.is_writable else result)


def array_of(value: Any, dtype: DType | None = None) -> NDArray:
    if is_number(value):
        value = float(value) if dtype in FLOATING else value
        return _exchange.asarray(value, dtype or default_for(value))
    return _exchange.asarray(value, dtype)


def floating(x: Any) -> NDArray:
    array = array_of(x)
    return array if array.dtype in FLOATING else array.astype("f64")


def promoted(*values: Any) -> list[NDArray]:
    given = [each if is_number(each) else array_of(each) for each in values]
    dtype = result_type(*given)
    return [array_of(each, dtype) for each in given]


def named(function: Any, name: str, like: Any) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = like.__doc__
    return function


def unary(
    name: str, function: Callable[[NDArray], NDArray], takes: Callable[[Any], NDArray] = floating
) -> Callable[[Any], Array]:
    def apply(x: Any, /) -> Array:
        return wrap(function(takes(x)))

    result: Callable[[Any], Array] = named(apply, name, function)
    return result


def binary(
    name: str,
    function: Callable[[NDArray, NDArray], NDArray],
    takes: Callable[[Any], NDArray] = array_of,
) -> Binary:
    def apply(x1: Any, x2: Any, /) -> Array:
        return wrap(function(*map(takes, promoted(x1, x2))))

    result: Binary = named(apply, name, function)
    return result


def signed_remainder(a: NDArray, b: NDArray) -> NDArray:
    """What is left of a / b, with the sign of b even if it is 0."""
    rest = ops.remainder(a, b)
    return ops.copysign(rest, b) if rest.dtype in FLOATING else rest


add = binary("add", ops.add)
subtract = binary("subtract", ops.subtract)
multiply = binary("multiply", ops.multiply)
divide = binary("divide", ops.divide, floating)
floor_divide = binary("floor_divide", ops.floor_divide)
remainder = binary("remainder", signed_remainder)
pow = binary("pow", ops.pow)
matmul = binary("matmul", ops.matmul)
bitwise_and = binary("bitwise_and", ops.bitwise_and)
bitwise_or = binary("bitwise_or", ops.bitwise_or)
bitwise_xor = binary("bitwise_xor", ops.bitwise_xor)
bitwise_left_shift = binary("bitwise_left_shift", ops.shift_left)
bitwise_right_shift = binary("bitwise_right_shift", ops.shift_right)
equal = binary("equal", ops.equal)
not_equal = binary("not_equal", ops.not_equal)
less = binary("less", ops.less)
less_equal = binary("less_equal", ops.less_equal)
greater = binary("greater", ops.greater)
greater_equal = binary("greater_equal", ops.greater_equal)


def operators(function: Binary) -> tuple[Any, Any, Any]:
    """Gives the plain, the reflected and the in-place method."""

    def plain(self: Array, other: Any) -> Any:
        return function(self, other) if is_operand(other) else NotImplemented

    def reflected(self: Array, other: Any) -> Any:
        return function(other, self) if is_operand(other) else NotImplemented

    def in_place(self: Array, other: Any) -> Array:
        result = function(self, other)
        changes_kind = (result.dtype in FLOATING) != (self.dtype in FLOATING)
        if changes_kind or result.shape != self.shape:
            raise InvalidArgument(
                f"the result {result.dtype}{list(result.shape)} cannot replace "
                f"{self.dtype}{list(self.shape)} in place"
            )
        self.copy_from(result)
        return self

    return plain, reflected, in_place


class Array(NDArray):
    """An NDArray whose operators promote mixed dtypes, where those of its base refuse them."""

    __module__ = "tenon.array_api"
    __slots__ = ()
    __hash__ = NDArray.__hash__

    @property
    def dtype(self) -> DType:
        named: DType = NAMED[_native.dtype(self)]
        return named

    @property
    def T(self) -> Array:
        return wrap(ops.transpose(self))

    @property
    def mT(self) -> Array:
        return wrap(ops.swap_axes(self, -2, -1))

    def __getitem__(self, index: Index) -> Array:
        return writable(super().__getitem__(index), self)

    def __iter__(self) -> Iterator[Array]:
        return map(wrap, super().__iter__())

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (_native.as_subclass(self, NDArray),)

    def __pos__(self) -> Array:
        return wrap(self.copy())

    def __neg__(self) -> Array:
        return wrap(ops.negative(self))

    def __abs__(self) -> Array:
        return wrap(ops.abs(self))

    def __invert__(self) -> Array:
        return wrap(ops.bitwise_not(self))

    __eq__ = operators(equal)[0]
    __ne__ = operators(not_equal)[0]
    __lt__ = operators(less)[0]
    __le__ = operators(less_equal)[0]
    __gt__ = operators(greater)[0]
    __ge__ = operators(greater_equal)[0]
    __add__, __radd__, __iadd__ = operators(add)
    __sub__, __rsub__, __isub__ = operators(subtract)
    __mul__, __rmul__, __imul__ = operators(multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators(divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(floor_divide)
    __mod__, __rmod__, __imod__ = operators(remainder)
    __pow__, __rpow__, __ipow__ = operators(pow)
    __matmul__, __rmatmul__, __imatmul__ = operators(matmul)
    __and__, __rand__, __iand__ = operators(bitwise_and)
    __or__, __ror__, __ior__ = operators(bitwise_or)
    __xor__, __rxor__, __ixor__ = operators(bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = operators(bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = operators(bitwise_right_shift)
