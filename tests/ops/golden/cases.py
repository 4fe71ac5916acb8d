"""What a family's module needs to describe its golden cases."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

Function = Callable[..., Any]


class Case:
    """A call of Tenon's operator `op`, and a function of the same inputs that gives its outputs.

    None stands for an input that is left out, or for an output that PyTorch has no match for.
    """

    def __init__(
        self,
        op: str,
        inputs: Sequence[torch.Tensor | None],
        function: Function,
        /,
        **attributes: Any,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.function = function
        self.attributes = attributes


def uniform(*shape: int, low: float = -2, high: float = 2) -> torch.Tensor:
    """Seeded f64 values with two decimals, which keeps the files small."""
    values = low + (high - low) * torch.rand(shape, dtype=torch.float64)
    return values.round(decimals=2)


def integers(
    *shape: int, low: int = 0, high: int, dtype: torch.dtype = torch.int64
) -> torch.Tensor:
    """Seeded whole numbers in [low, high)."""
    return torch.randint(low, high, shape).to(dtype)


def tensor(values: Any, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    """Exactly these values."""
    return torch.tensor(values, dtype=dtype)


def gradients(
    function: Function, inputs: Sequence[torch.Tensor], output_gradient: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The gradient of `function` with respect to each input, for a backward operator."""
    variables = [value.clone().requires_grad_() for value in inputs]
    return torch.autograd.grad(function(*variables), variables, output_gradient)
