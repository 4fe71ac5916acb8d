"""Pooling."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from cases import Case, Function, gradients, integers, tensor, uniform
from torch.nn import functional


def with_backward(op: str, x: torch.Tensor, function: Function, **attributes: Any) -> list[Case]:
    """The forward case and the backward one."""
    forward = Case(op, [x], function, **attributes)
    dy = uniform(*function(x).shape)
    attributes.pop("size", None)
    inputs = [dy, x] if "max" in op else [dy]
    if "avg" in op:
        attributes["x_shape"] = list(x.shape)
    backward = Case(f"{op}_backward", inputs, lambda *_: gradients(function, [x], dy), **attributes)
    return [forward, backward]


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    for shape, kernel, stride, padding, ceil_mode in [
        ((1, 2, 8), [3], [2], [1], True),
        ((2, 1, 5, 4), [3, 2], [2, 1], [1, 0], False),
        ((1, 1, 5, 6), [2, 3], [2, 2], [1, 0], True),
        ((1, 1, 3, 4, 3), [2, 3, 2], [1, 2, 2], [0, 1, 1], False),
    ]:
        x = uniform(*shape)
        rank = len(kernel)
        window: dict[str, Any] = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        for dilation in (1, 2):
            pool = partial(
                getattr(functional, f"max_pool{rank}d"),
                kernel_size=kernel,
                dilation=dilation,
                **window,
            )
            same = {"kernel": kernel, "dilation": [dilation], **window}
            yield from with_backward("max_pool", x, pool, **same)
        yield Case("max_pool_with_indices", [x], partial(pool, return_indices=True), **same)
        for counted in (True, False):
            pool = partial(
                getattr(functional, f"avg_pool{rank}d"),
                kernel_size=kernel,
                count_include_pad=counted,
                **window,
            )
            yield from with_backward(
                "avg_pool", x, pool, kernel=kernel, count_padding=counted, **window
            )

    nan, inf = float("nan"), float("inf")
    pairs = partial(functional.max_pool1d, kernel_size=2, return_indices=True)
    for x in (tensor([[[nan, 1, -inf, -inf, 2, 2, nan, nan]]]), uniform(1, 2, 4)):
        yield Case("max_pool_with_indices", [x], pairs, kernel=[2])
    whole = integers(1, 1, 4, 4, low=-128, high=128, dtype=torch.int8)
    yield Case("max_pool", [whole], partial(functional.max_pool2d, kernel_size=2), kernel=[2])

    for kind in ("max", "avg"):
        for size in ([1, 1], [3, 2], [7, 3]):
            pool = partial(getattr(functional, f"adaptive_{kind}_pool2d"), output_size=size)
            yield from with_backward(f"adaptive_{kind}_pool", uniform(1, 2, 5, 4), pool, size=size)
