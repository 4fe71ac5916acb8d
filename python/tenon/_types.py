"""Names for the types of arguments."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import numpy.typing


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


ArrayLike: TypeAlias = SupportsDLPack | np.generic | float | Sequence[Any]
NumPyArray: TypeAlias = numpy.typing.NDArray[Any]
Integers: TypeAlias = int | Sequence[int]
Path: TypeAlias = str | os.PathLike[str]

Backend: TypeAlias = Literal["auto", "onednn", "native", "reference"]
Log: TypeAlias = Literal["warnings", "fallback", "dispatch"]
Precision: TypeAlias = Literal["f32", "bf16"]
Request: TypeAlias = Literal["write", "in_place", "add", "skip"]
