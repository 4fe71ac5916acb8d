"""Gradients."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, overload

from tenon import _native
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._types import ArrayLike


@overload
def grad(
    output: NDArray,
    inputs: NDArray,
    *,
    output_gradient: ArrayLike | None = None,
    keep_graph: bool = False,
    accumulate_into: NDArray | None = None,
    on_gradient: Callable[[int, NDArray], object] | None = None,
) -> NDArray: ...


@overload
def grad(
    output: NDArray,
    inputs: Sequence[NDArray],
    *,
    output_gradient: ArrayLike | None = None,
    keep_graph: bool = False,
    accumulate_into: Sequence[NDArray] | None = None,
    on_gradient: Callable[[int, NDArray], object] | None = None,
) -> list[NDArray]: ...


@overload
def grad(
    output: NDArray,
    inputs: Mapping[str, NDArray],
    *,
    output_gradient: ArrayLike | None = None,
    keep_graph: bool = False,
    accumulate_into: Mapping[str, NDArray] | None = None,
    on_gradient: Callable[[str, NDArray], object] | None = None,
) -> dict[str, NDArray]: ...


def grad(
    output: NDArray,
    inputs: Any,
    *,
    output_gradient: ArrayLike | None = None,
    keep_graph: bool = False,
    accumulate_into: Any = None,
    on_gradient: Callable[[Any, NDArray], object] | None = None,
) -> Any:
    """The gradient of `output` with respect to one array, or to each of a list or a dict.

    output_gradient: What arrives at the output. A single element needs none.
    keep_graph: Keeps the saved arrays, so that the same calls can be walked again.
    accumulate_into: An array per input, to which its gradient is added.
    on_gradient: Is given each input's position or key and its gradient, as soon as that is done.
    """

    def tell(position: int, gradient: NDArray) -> None:
        if on_gradient is not None:
            on_gradient(position if keys is None else keys[position], gradient)

    keys = list(inputs) if on_gradient and isinstance(inputs, Mapping) else None

    def walk(arrays: Any, totals: Any) -> list[NDArray]:
        totals = () if accumulate_into is None else totals
        return _native.grad(
            output, arrays, output_gradient, keep_graph, totals, on_gradient and tell
        )

    if hasattr(inputs, "__dlpack__"):
        return walk([inputs], [accumulate_into])[0]
    if not isinstance(inputs, Mapping):
        return walk(inputs, accumulate_into)
    if accumulate_into is not None and set(accumulate_into) != set(inputs):
        raise InvalidArgument(f"grad: accumulate_into must have the keys {list(inputs)}")
    gradients = walk(inputs.values(), (accumulate_into[name] for name in inputs))
    return dict(zip(inputs, gradients, strict=True))


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """Keeps this thread's calls from being recorded, in a `with` block or a decorated function."""
    with contextlib.closing(_native.no_grad()):
        yield
