"""Optimisers, gradient clipping and checkpoints."""

from collections.abc import Mapping, Sequence
from typing import cast

from tenon import _native
from tenon._array import NDArray
from tenon._creation import Generator
from tenon._errors import InvalidArgument
from tenon._files import encode_path
from tenon._types import ArrayLike, Path


def own_arrays(role: str, arrays: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Refuses what would be converted, since the caller would not see the changes to it."""
    if not isinstance(arrays, Mapping) or any(type(x) is not NDArray for x in arrays.values()):
        raise InvalidArgument(f"{role} must be a dict of tenon.NDArray, as from tenon.array")
    return dict(arrays)


class Optimizer:
    """Moves parameters against their gradients, in place, and keeps what it needs between steps."""

    _optimizer: _native.Optimizer

    def step(self, gradients: Mapping[str, ArrayLike]) -> None:
        """Updates each parameter with the gradient of its name, or raises and changes nothing."""
        _native.step(self._optimizer, gradients)

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        _native.set_learning_rate(self._optimizer, rate)

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return self._optimizer.steps()

    @property
    def parameters(self) -> dict[str, NDArray]:
        """The arrays that it was given, which now require gradients."""
        return self._optimizer.parameters()

    @property
    def state(self) -> dict[str, NDArray]:
        """All that it keeps, not a copy."""
        return self._optimizer.state()


class Sgd(Optimizer):
    """Stochastic gradient descent, as `sgd_update` defines it."""

    def __init__(
        self,
        parameters: Mapping[str, NDArray],
        learning_rate: float,
        *,
        momentum: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        arrays = own_arrays("parameters", parameters)
        self._optimizer = _native.sgd(arrays, learning_rate, momentum, weight_decay, nesterov)


class AdamW(Optimizer):
    """Adam with decoupled weight decay, as `adamw_update` defines it."""

    def __init__(
        self,
        parameters: Mapping[str, NDArray],
        learning_rate: float,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        arrays = own_arrays("parameters", parameters)
        self._optimizer = _native.adamw(arrays, learning_rate, beta1, beta2, epsilon, weight_decay)


def clip_by_norm(gradients: Mapping[str, NDArray], max_norm: float) -> NDArray:
    """Scales the gradients in place to a 2-norm of at most `max_norm`; gives the norm they had."""
    return _native.clip_by_norm(own_arrays("gradients", gradients), max_norm)


def clip_grad_norm(gradients: Mapping[str, NDArray], max_norm: float) -> float:
    """As `clip_by_norm`, with the norm as a number. In a compiled function it stays an array."""
    norm = clip_by_norm(gradients, max_norm)
    return cast(float, norm) if _native.is_traced(norm) else float(norm)


def clip_grad_value(gradients: Mapping[str, NDArray], limit: float) -> None:
    """Clips each element of the gradients to [-limit, limit], in place."""
    _native.clip_grad_value(own_arrays("gradients", gradients), limit)


def inside(optimizers: Sequence[Optimizer]) -> list[object]:
    return [getattr(optimizer, "_optimizer", optimizer) for optimizer in optimizers]


def save_checkpoint(
    path: Path,
    model: Mapping[str, ArrayLike],
    optimizers: Sequence[Optimizer] = (),
    generators: Sequence[Generator] = (),
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Saves what a run needs to continue as a safetensors file, in one step or not at all."""
    _native.save_checkpoint(encode_path(path), model, inside(optimizers), [*generators], metadata)


def load_checkpoint(
    path: Path,
    model: Mapping[str, NDArray],
    optimizers: Sequence[Optimizer] = (),
    generators: Sequence[Generator] = (),
) -> dict[str, str]:
    """Overwrites the state with a checkpoint's, in place, and gives the metadata saved with it.

    A file that does not fit raises FileError and changes nothing.
    """
    arrays = own_arrays("model", model)
    return _native.load_checkpoint(encode_path(path), arrays, inside(optimizers), [*generators])
