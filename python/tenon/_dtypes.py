"""Tenon's dtypes, which are strings, and their counterparts in NumPy and PyTorch."""

import contextlib
import importlib
from typing import Any, Literal, TypeAlias

import numpy as np

from tenon._errors import Unsupported

DType: TypeAlias = Literal[
    "f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool", "i16", "u16", "u32", "u64"
]
DTypeLike: TypeAlias = Any
"""A DType, or NumPy's or PyTorch's equivalent."""

# What NumPy holds the bits of an element in.
STORAGE: dict[DType, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "bf16": np.dtype(np.uint16),
    "f16": np.dtype(np.float16),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "bool": np.dtype(np.bool_),
    "i16": np.dtype(np.int16),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
}
BY_NUMPY_DTYPE = {stored: name for name, stored in STORAGE.items() if name != "bf16"}
BY_NAME: dict[str, DType] = {
    **{stored.name: name for stored, name in BY_NUMPY_DTYPE.items()},
    **{name: name for name in STORAGE},
    "bfloat16": "bf16",
}
FLOATING = ("f32", "f64", "bf16", "f16")


def dtype_name(dtype: DTypeLike) -> DType:
    if isinstance(dtype, np.dtype):
        if known := BY_NUMPY_DTYPE.get(dtype):
            return known
        name = dtype.name
    else:
        name = str(dtype).removeprefix("torch.")
        if isinstance(dtype, type):
            with contextlib.suppress(TypeError):
                name = np.dtype(dtype).name
    if name not in BY_NAME:
        raise Unsupported(f"Tenon has no dtype {name}, only {', '.join(STORAGE)}")
    return BY_NAME[name]


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype != "bf16":
        return STORAGE[dtype]
    try:
        found: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Unsupported(
            'NumPy has no bf16: install ml_dtypes, or use astype("f32") or torch.from_dlpack'
        ) from None
    return found
