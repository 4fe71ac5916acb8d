"""Gathers, scatters, one-hot and nonzero."""

from collections.abc import Iterator
from functools import partial

import torch
from cases import Case, integers, tensor, uniform
from torch import Tensor


def scatter_reduce(x: Tensor, indices: Tensor, updates: Tensor, how: str) -> Tensor:
    """Scatters along axis 1."""
    return x.scatter_reduce(1, indices, updates, how)


def padded_nonzero(x: Tensor) -> tuple[Tensor, Tensor]:
    """The operator's two results: columns with zeros after them, and their count."""
    return x.nonzero_static(size=x.numel(), fill_value=0).T, x.count_nonzero()


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 3, 4)
    yield Case("gather", [x, integers(2, 2, low=-3, high=3)], lambda x, i: x[:, i], axis=1)
    yield Case("gather", [x, tensor(-1, torch.int64)], lambda x, i: x[..., i], axis=-1)
    yield Case(
        "gather_backward",
        [x, tensor([1, 0, 1], torch.int64)],
        lambda dy, i: dy.new_zeros(2, 2, 4).index_add(1, i, dy),
        axis=1,
        size=2,
    )
    picks, updates = integers(2, 4, 3, high=3), uniform(2, 4, 3)
    yield Case("gather_elements", [x, picks], lambda x, i: x.gather(1, i), axis=1)
    yield Case("scatter_elements", [x, picks, updates], lambda x, i, u: x.scatter(1, i, u), axis=1)
    for reduction, how in [("add", "sum"), ("multiply", "prod"), ("min", "amin"), ("max", "amax")]:
        reduce = partial(scatter_reduce, how=how)
        yield Case("scatter_elements", [x, picks, updates], reduce, axis=1, reduction=reduction)

    pairs = integers(5, 2, low=-2, high=2)
    yield Case("gather_nd", [x, pairs], lambda x, i: x[i[:, 0], i[:, 1]])
    yield Case(
        "gather_nd", [x, integers(2, 1, high=3)], lambda x, i: x[[0, 1], i[:, 0]], batch_axes=1
    )
    yield Case(
        "scatter_nd",
        [x, pairs, uniform(5, 4)],
        lambda x, i, u: x.index_put((i[:, 0], i[:, 1]), u, accumulate=True),
        reduction="add",
    )
    yield Case(
        "one_hot",
        [integers(2, 3, high=4)],
        lambda i: torch.nn.functional.one_hot(i, 4).movedim(-1, 1).float(),
        classes=4,
        axis=1,
    )
    yield Case("nonzero", [x.relu()], padded_nonzero)
