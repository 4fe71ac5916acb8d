"""Reductions and softmax."""

from collections.abc import Iterator
from functools import partial
from math import inf, nan

import torch
from cases import Case, gradients, tensor, uniform

RENAMED = {"max": "amax", "min": "amin"}


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 3, 2)
    odd = tensor([[1, nan, nan], [inf, 0, -inf], [-inf, -inf, -inf], [2, 2, 0], [0, 0, 0]])
    small = tensor([[100, 100, -128], [0, 3, 3]], torch.int8)
    for p in (1, 2):
        norm = partial(torch.linalg.vector_norm, ord=p, dim=-1)
        for array in (x, odd, uniform(2, 0)):
            yield Case(f"l{p}_norm", [array], norm, axes=[-1])
    for name in [
        "sum",
        "mean",
        "prod",
        "max",
        "min",
        "logsumexp",
        "any",
        "all",
        "argmax",
        "argmin",
    ]:
        function = getattr(torch, RENAMED.get(name, name))
        yield Case(name, [x], partial(function, dim=1, keepdim=True), axes=[1], keep_dims=True)
        yield Case(name, [x], lambda x, function=function: function(x.flatten(), dim=0))
        yield Case(name, [odd], partial(function, dim=-1), axes=[-1])
        if name not in {"prod", "argmax", "argmin"}:
            yield Case(name, [x], partial(function, dim=(2, 0)), axes=[2, 0])
        if name not in {"mean", "logsumexp"}:
            yield Case(name, [small], partial(function, dim=1), axes=[1])
        if name not in {"max", "min", "argmax", "argmin"}:
            yield Case(name, [uniform(2, 0)], partial(function, dim=1), axes=[1])
    yield Case("argmax", [odd], lambda x: 2 - x.flip(1).argmax(1), axes=[1], last=True)

    dy = uniform(2, 3, 2)
    for name in ["softmax", "log_softmax"]:
        along = partial(getattr(torch, name), dim=1)
        yield Case(name, [x], along, axis=1)
        yield Case(name, [odd], along)
        expected = gradients(along, [x], dy)
        yield Case(f"{name}_backward", [dy, along(x)], lambda *_, dx=expected: dx, axis=1)
