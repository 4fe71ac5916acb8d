"""Arrays in .npy, safetensors and GGUF files. A save replaces a file in one step or not at all."""

import os
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from tenon import _native
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._types import ArrayLike, Path
from tenon.ops import BlockFormat


def encode_path(path: Path) -> bytes:
    try:
        encoded = os.fsencode(path)
    except TypeError:
        raise InvalidArgument(f"a path is needed, not a {type(path).__name__}") from None
    if b"\0" in encoded:
        raise InvalidArgument(f"the path {path!r} has a null character")
    return encoded


def load_npy(path: Path) -> NDArray:
    """The array in a NumPy .npy file."""
    return _native.load_npy(encode_path(path))


def save_npy(path: Path, array: ArrayLike) -> None:
    """Saves an array as a .npy file, which has every dtype but bf16."""
    _native.save_npy(encode_path(path), array)


def load_safetensors(
    path: Path, metadata: MutableMapping[str, str] | None = None
) -> dict[str, NDArray]:
    """The arrays of a safetensors file. Adds the file's free text to `metadata` if it is given."""
    arrays, texts = _native.load_safetensors(encode_path(path))
    if metadata is not None:
        metadata.update(texts)
    return arrays


def map_safetensors(
    path: Path, metadata: MutableMapping[str, str] | None = None
) -> dict[str, NDArray]:
    """As `load_safetensors`, but the arrays are read-only, and not read until they are needed.

    The path may also be that of an index of shards, such as model.safetensors.index.json.
    """
    arrays, texts = _native.map_safetensors(encode_path(path))
    if metadata is not None:
        metadata.update(texts)
    return arrays


def save_safetensors(
    path: Path, arrays: Mapping[str, ArrayLike], metadata: Mapping[str, str] | None = None
) -> None:
    """Saves arrays of any dtype as a safetensors file, in their order."""
    _native.save_safetensors(encode_path(path), arrays, metadata)


class GgufTensor(NamedTuple):
    """`data` has the shape if the format is "dense". Else it is u8, as `block_linear` takes."""

    data: NDArray
    format: BlockFormat
    shape: tuple[int, ...]


class Gguf(NamedTuple):
    metadata: dict[str, Any]
    tensors: dict[str, GgufTensor]


def load_gguf(path: Path) -> Gguf:
    """The contents of a GGUF file, or of a split one given its first part.

    The tensors are read-only, and not read until they are needed.
    """
    metadata, tensors = _native.load_gguf(encode_path(path))
    return Gguf(metadata, {name: GgufTensor(*fields) for name, fields in tensors.items()})
