"""Losses and optimiser updates."""

from collections.abc import Iterator
from functools import partial
from math import inf
from typing import Any

import torch
from cases import Case, gradients, integers, tensor, uniform
from torch.nn import functional


def _cross_entropy(
    logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor | None, **options: Any
) -> Iterator[Case]:
    loss = partial(functional.cross_entropy, target=labels, weight=weights, **options)
    dy = uniform(*loss(logits).shape)
    inputs = [logits, labels, weights]
    yield Case("cross_entropy", inputs, lambda x, *_: loss(x), **options)
    yield Case(
        "cross_entropy_backward",
        [dy, *inputs],
        lambda dy, x, *_: gradients(loss, [x], dy),
        **options,
    )


def _sgd(*inputs: torch.Tensor, **options: Any) -> tuple[torch.Tensor, ...]:
    parameter, gradient, velocity, rate = (value.clone() for value in inputs)
    parameter.grad = gradient
    optimiser = torch.optim.SGD([parameter], rate.item(), **options)
    optimiser.state[parameter] = {"momentum_buffer": velocity}
    optimiser.step()
    return parameter, velocity


def _adamw(
    *inputs: torch.Tensor, beta1: float, beta2: float, epsilon: float, weight_decay: float
) -> tuple[torch.Tensor, ...]:
    parameter, gradient, first, second, rate, step = (value.clone() for value in inputs)
    parameter.grad = gradient
    optimiser = torch.optim.AdamW([parameter], rate.item(), (beta1, beta2), epsilon, weight_decay)
    optimiser.state[parameter] = {"exp_avg": first, "exp_avg_sq": second, "step": step - 1.0}
    optimiser.step()
    return parameter, first, second


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    weights = uniform(3, low=0.5)
    for reduction in ["mean", "sum", "none"]:
        yield from _cross_entropy(uniform(2, 3), integers(2, high=3), None, reduction=reduction)
        yield from _cross_entropy(
            uniform(2, 3, 2),
            tensor([[0, 1], [2, 2]], torch.int64),
            weights,
            reduction=reduction,
            ignore_index=1,
            label_smoothing=0.2,
        )
        mse = partial(functional.mse_loss, reduction=reduction)
        yield Case("mse_loss", [uniform(2, 2), uniform(2, 2)], mse, reduction=reduction)
    yield from _cross_entropy(uniform(3), integers(high=3), weights)
    yield from _cross_entropy(tensor([[0, -inf, 1]]), tensor([2], torch.int64), None)
    yield from _cross_entropy(uniform(2, 3), tensor([-100, -100], torch.int64), None)
    yield Case("squared_norm", [uniform(2, 3)], lambda x: x.square().sum())

    state = [uniform(3), uniform(3), uniform(3)]
    for nesterov in [False, True]:
        sgd = {"momentum": 0.9, "weight_decay": 0.1, "nesterov": nesterov}
        yield Case("sgd_update", [*state, tensor(0.1)], partial(_sgd, **sgd), **sgd)
    adamw = {"beta1": 0.8, "beta2": 0.95, "epsilon": 0.01, "weight_decay": 0.1}
    for step in [1, 7]:
        inputs = [*state, uniform(3, low=0), tensor(0.1), tensor(step, torch.int64)]
        yield Case("adamw_update", inputs, partial(_adamw, **adamw), **adamw)
