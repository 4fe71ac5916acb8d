"""The dtypes of the array API standard, and its rules of promotion."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon._array import NDArray
from tenon._dtypes import FLOATING, STORAGE, DType, dtype_name
from tenon._errors import InvalidArgument


class NamedDType:
    """It equals Tenon's name for it, but is no string, which SciPy would take for a sequence."""

    def __init__(self, name: DType) -> None:
        self._name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | NamedDType) and str(other) == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return self._name


NAMED: dict[DType, Any] = {name: NamedDType(name) for name in STORAGE}
STANDARD = {STORAGE[name].name: NAMED[name] for name in STORAGE if name not in ("bf16", "f16")}
SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
KINDS: dict[str, tuple[str, ...]] = {
    "bool": ("bool",),
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": SIGNED + UNSIGNED,
    "real floating": FLOATING,
    "complex floating": (),
    "numeric": SIGNED + UNSIGNED + FLOATING,
}


def dtype_of(given: Any) -> DType:
    return dtype_name(given.dtype if isinstance(given, NDArray) else given)


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


def default_for(number: float) -> DType:
    return "bool" if isinstance(number, bool) else "i64" if isinstance(number, int) else "f64"


def check_device(device: object) -> None:
    if device not in (None, "cpu"):
        raise InvalidArgument(f"the only device is 'cpu', not {device!r}")


@functools.cache
def common(a: DType, b: DType) -> DType:
    """Between kinds, which the standard leaves open, the rules are NumPy's."""
    if a != b and "bf16" in (a, b):
        return common("f32", b if a == "bf16" else a)
    return a if a == b else dtype_name(np.promote_types(STORAGE[a], STORAGE[b]))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype to which these promote. A Python number decides only its kind."""
    dtypes = [dtype_of(each) for each in arrays_and_dtypes if not is_number(each)]
    if not dtypes:
        raise InvalidArgument("at least one argument must be an array or a dtype")
    dtype = functools.reduce(common, dtypes)
    for number in filter(is_number, arrays_and_dtypes):
        if dtype == "bool" or (isinstance(number, float) and dtype not in FLOATING):
            dtype = default_for(number)
    named: DType = NAMED[dtype]
    return named


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    return dtype_name(dtype) in (KINDS[kind] if kind in KINDS else (dtype_name(kind),))


def can_cast(from_: Any, to: Any, /) -> bool:
    source, target = dtype_of(from_), dtype_name(to)
    kinds = ("bool", "integral", "real floating")
    are_akin = any(source in KINDS[kind] and target in KINDS[kind] for kind in kinds)
    return are_akin and common(source, target) == target


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    dtype = dtype_of(type)
    if dtype not in FLOATING:
        raise InvalidArgument(f"finfo needs a floating dtype, not {dtype}")
    if dtype == "bf16":
        return FloatInfo(16, 2**-7, 255 * 2.0**120, -255 * 2.0**120, 2**-126, NAMED[dtype])
    info = np.finfo(STORAGE[dtype])
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, largest, lowest, smallest = map(float, limits)
    return FloatInfo(info.bits, eps, largest, lowest, smallest, NAMED[dtype])


def iinfo(type: Any, /) -> IntegerInfo:
    dtype = dtype_of(type)
    if dtype not in KINDS["integral"]:
        raise InvalidArgument(f"iinfo needs an integer dtype, not {dtype}")
    info = np.iinfo(STORAGE[dtype])
    return IntegerInfo(info.bits, info.max, info.min, NAMED[dtype])


class Info:
    """What `__array_namespace_info__` gives."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 8}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return ("cpu",)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType | None]:
        check_device(device)
        return {
            "real floating": NAMED["f64"],
            "complex floating": None,
            "integral": NAMED["i64"],
            "indexing": NAMED["i64"],
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        check_device(device)
        return {
            name: each for name, each in STANDARD.items() if kind is None or isdtype(each, kind)
        }
