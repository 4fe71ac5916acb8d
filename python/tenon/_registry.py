"""Operators by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tenon import _native
from tenon._array import NDArray
from tenon._types import ArrayLike, Backend, Request


@dataclass(frozen=True)
class OperatorInfo:
    name: str
    inputs: list[str]
    """One that may be left out ends in "?", and one that stands for any number in "..."."""
    outputs: list[str]
    attributes: dict[str, Any]
    """With their default values."""
    backends: list[Backend]
    """Those that have a kernel for it; none for a view."""
    differentiable: bool


def operators() -> list[OperatorInfo]:
    """Every operator that `call` knows, in order of name."""
    return [OperatorInfo(*fields) for fields in _native.list_operators()]


def operator_info(name: str) -> OperatorInfo:
    """The operator of this name."""
    return OperatorInfo(*_native.operator_info(name))


def call(
    name: str,
    /,
    *inputs: ArrayLike | None,
    out: ArrayLike | Sequence[ArrayLike | None] | None = None,
    request: Request | Sequence[Request] = "write",
    **attributes: Any,
) -> list[NDArray]:
    """Calls an operator by name and gives all its outputs. None leaves an optional input out."""
    lengths = [len(each) for each in (out, request) if isinstance(each, list | tuple)]
    count = max(lengths, default=int(out is not None or request != "write"))
    return _native.call(name, inputs, attributes, count, out, request)
