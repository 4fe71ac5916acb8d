"""The rows for the steps of optimisers. Both libraries update copies, so each call is alike."""

from collections.abc import Iterator

import tenon
import torch
from tenon import NDArray
from torch import Tensor

from benchmarks.calls.call import FLOATS, Array, Call

RATE = 0.5


def our_sgd(x: NDArray, gradient: NDArray, velocity: NDArray) -> NDArray:
    x = x.copy()
    tenon.sgd_update(x, gradient, velocity.copy(), tenon.array(RATE, "f32"), momentum=0.9)
    return x


def their_sgd(x: Tensor, gradient: Tensor, velocity: Tensor) -> Tensor:
    x = x.clone()
    off = {"weight_decay": 0.0, "dampening": 0.0, "nesterov": False, "maximize": False}
    torch.ops.aten._fused_sgd_(
        [x], [gradient], [velocity.clone()], lr=RATE, momentum=0.9, is_first_step=False, **off
    )
    return x


def our_adamw(x: NDArray, gradient: NDArray, *moments: NDArray) -> NDArray:
    x, first, second = (each.copy() for each in (x, *moments))
    tenon.adamw_update(x, gradient, first, second, tenon.array(RATE, "f32"), tenon.array(3))
    return x


def their_adamw(x: Tensor, gradient: Tensor, *moments: Tensor) -> Tensor:
    x, first, second = (each.clone() for each in (x, *moments))
    usual = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01}
    arrays: list[list[Tensor]] = [[x], [gradient], [first], [second], [], [torch.tensor(3.0)]]
    torch.ops.aten._fused_adamw_(*arrays, lr=RATE, amsgrad=False, maximize=False, **usual)
    return x


def our_clipping(x: NDArray) -> NDArray:
    x = x.copy()
    tenon.clip_grad_norm({"x": x}, 100)
    return x


def their_clipping(x: Tensor) -> Tensor:
    x = x.clone()
    return x.mul_(100 / torch.linalg.vector_norm(x))


def calls() -> Iterator[Call]:
    x = Array((512, 512))
    squares = Array(x.shape, (0.5, 2))
    yield Call("sgd_update", our_sgd, their_sgd, [x] * 3, FLOATS, backward=False)
    yield Call("adamw_update", our_adamw, their_adamw, [x, x, x, squares], FLOATS, backward=False)
    yield Call("clip_grad_norm", our_clipping, their_clipping, [x], FLOATS, backward=False)
