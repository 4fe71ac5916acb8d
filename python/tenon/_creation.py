"""New arrays: constant, counting and random."""

import operator
from numbers import Integral

from tenon import _native
from tenon._array import NDArray
from tenon._dtypes import DTypeLike
from tenon._errors import InvalidArgument
from tenon._keywords import generator_of
from tenon._types import Integers


def empty(shape: Integers, dtype: DTypeLike = "f32") -> NDArray:
    """A row-major array whose elements are yet to be written."""
    return _native.empty(shape, dtype)


def full(shape: Integers, value: float, dtype: DTypeLike = "f32") -> NDArray:
    """An array of `shape` with every element `value`."""
    array = empty(shape, dtype)
    array.fill(value)
    return array


def zeros(shape: Integers, dtype: DTypeLike = "f32") -> NDArray:
    """An array of `shape` with every element 0."""
    return _native.full(shape, 0, dtype)


def ones(shape: Integers, dtype: DTypeLike = "f32") -> NDArray:
    """An array of `shape` with every element 1."""
    return _native.full(shape, 1, dtype)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike = "f32"
) -> NDArray:
    """The vector start, start + step, ... that ends before `stop`; given one bound, from 0."""
    if stop is None:
        start, stop = 0, start
    bounds = (start, stop, step)
    in_integers = all(isinstance(each, Integral) and -(2**63) <= each < 2**63 for each in bounds)
    are_unsigned = all(isinstance(each, Integral) and 0 <= each < 2**64 for each in bounds[:2])
    if are_unsigned and isinstance(step, Integral) and empty((), dtype).dtype == "u64":
        return _native.unsigned_arange(*bounds, dtype)
    return _native.arange(in_integers, *bounds, dtype)


class Generator(_native.Generator):
    """A stream of random numbers that depends on its seed alone, not on threads or backends.

    Each random array or operator call takes one draw. `seed` and `draws` are the whole state.
    """

    def __init__(self, seed: int = 0, draws: int = 0) -> None:
        for name, value in (("seed", seed), ("draws", draws)):
            if not hasattr(value, "__index__") or not 0 <= value < 2**64:
                raise InvalidArgument(f"{name} must be from 0 to 2**64 - 1, but is {value!r}")
        super().__init__(operator.index(seed), operator.index(draws))

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return Generator, (self.seed, self.draws)

    def __repr__(self) -> str:
        return f"Generator(seed={self.seed}, draws={self.draws})"


def randn(shape: Integers, seed: int | Generator, dtype: DTypeLike = "f32") -> NDArray:
    """An array of `shape` from the standard normal distribution."""
    return _native.randn(shape, generator_of(seed), dtype)


def rand(shape: Integers, seed: int | Generator, dtype: DTypeLike = "f32") -> NDArray:
    """An array of `shape`, uniform in [0, 1)."""
    return _native.rand(shape, generator_of(seed), dtype)


def randint(
    shape: Integers, low: int, high: int, seed: int | Generator, dtype: DTypeLike = "i64"
) -> NDArray:
    """An array of `shape` with integers uniform in [low, high)."""
    return _native.randint(shape, low, high, generator_of(seed), dtype)


def randperm(count: int, seed: int | Generator) -> NDArray:
    """The i64 vector 0 ... count - 1 in random order."""
    return _native.randperm(count, generator_of(seed))
