"""Operators by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tenon import _native
from tenon._array import NDArray
from tenon._dtypes import DType
from tenon._errors import InvalidArgument
from tenon._types import ArrayLike, Backend, Request


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


Attributes: TypeAlias = dict[str, Any]
Infer: TypeAlias = Callable[[list[ArraySpec], Attributes], Sequence[tuple[Sequence[int], DType]]]
Kernel: TypeAlias = Callable[[list[NDArray], list[Any], Attributes], None]
Gradient: TypeAlias = Callable[
    [list[NDArray], list[NDArray], list[NDArray], Attributes], Sequence[ArrayLike | None]
]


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


def register_operator(
    name: str,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    attributes: Mapping[str, Any] | None = None,
    infer: Infer,
    kernel: Kernel,
    reference: Kernel | None = None,
    gradient: Gradient | None = None,
) -> None:
    """Adds an operator for `call`, for the rest of the process.

    Its name must be new, except that it hides what Tenon has named so since its first release.

    attributes: With their default values.
    infer: `infer(inputs, attributes)` gives a shape and a dtype for each output, from the inputs'
        `ArraySpec`s.
    kernel: `kernel(inputs, outputs, attributes)` writes each array of the list `outputs`, or
        replaces it. The inputs are copies.
    reference: What check mode compares the kernel with.
    gradient: `gradient(inputs, outputs, output_gradients, attributes)` gives each input's
        gradient, or None.
    """
    given = [each for each in (reference, gradient) if each is not None]
    for function in (infer, kernel, *given):
        if not callable(function):
            raise InvalidArgument(f"register_operator: {function!r} is not a function")

    def listed(role: str, results: Any) -> Sequence[Any]:
        if not isinstance(results, list | tuple):
            raise InvalidArgument(f"{name}: {role} must return a list, not {results!r}")
        return results

    def flat_specs(specs: list[Any], values: Attributes) -> list[Any]:
        results = listed("infer", infer([ArraySpec(*spec) for spec in specs], values))
        if any(not isinstance(spec, list | tuple) or len(spec) != 2 for spec in results):
            raise InvalidArgument(f"{name}: infer must return (shape, dtype) pairs, not {results}")
        return [part for spec in results for part in spec]

    def giving_outputs(function: Callable[..., object]) -> Callable[..., list[Any]]:
        def run(arrays: list[NDArray], results: list[Any], values: Attributes) -> list[Any]:
            if function(arrays, results, values) is not None:
                raise InvalidArgument(f"{name}: a kernel must fill `outputs`, and return nothing")
            return results

        return run

    _native.register_operator(
        name,
        inputs,
        outputs,
        dict(attributes or {}),
        flat_specs,
        giving_outputs(kernel),
        giving_outputs(reference) if reference else None,
        (lambda *arguments: listed("gradient", gradient(*arguments))) if gradient else None,
    )
