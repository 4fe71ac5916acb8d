"""Convolution, deconvolution and their gradients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from cases import Case, gradients, uniform
from torch.nn import functional

LAYERS: list[tuple[list[int], list[int], dict[str, Any]]] = [
    ([2, 2, 8], [3, 2, 3], {"stride": [2], "padding": [1], "dilation": [2]}),
    ([1, 4, 4, 5], [2, 2, 2, 3], {"stride": [1, 2], "padding": [0, 1], "groups": 2}),
    ([1, 1, 3, 3, 4], [2, 1, 2, 2, 2], {"stride": [2, 1, 2], "padding": [1, 0, 0]}),
]


def layer_cases(x: torch.Tensor, weight: torch.Tensor, options: dict[str, Any]) -> Iterator[Case]:
    """All four operators on the shapes of one convolution."""
    axes = x.dim() - 2
    conv = partial(getattr(functional, f"conv{axes}d"), **options)
    bias = uniform(weight.shape[0])
    yield Case("conv", [x, weight, bias], conv, **options)

    y = uniform(*conv(x, weight).shape)
    of_x, of_weight, of_bias = gradients(conv, [x, weight, bias], y)
    yield Case("conv_backward_data", [y, weight], lambda *_: of_x, x_shape=list(x.shape), **options)
    yield Case(
        "conv_backward_weights",
        [y, x],
        lambda *_: (of_weight, of_bias),
        weight_shape=list(weight.shape),
        **options,
    )

    options = options | {"output_padding": [stride - 1 for stride in options["stride"]]}
    deconv = partial(getattr(functional, f"conv_transpose{axes}d"), **options)
    yield Case("deconv", [y, weight, uniform(x.shape[1])], deconv, **options)


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    for x, weight, options in LAYERS:
        yield from layer_cases(uniform(*x), uniform(*weight), options)
    yield Case(
        "conv",
        [uniform(1, 2, 5), uniform(2, 2, 3), None, uniform(1, 2, 5)],
        lambda x, w, _, residual: (
            functional.conv1d(functional.pad(x, [2, 0]), w) + residual
        ).relu(),
        padding=[2],
        padding_end=[0],
        activation="relu",
    )
    wide: dict[str, Any] = {"dilation": [3], "padding": [1], "output_padding": [2]}
    deconv = partial(functional.conv_transpose1d, **wide)
    yield Case("deconv", [uniform(1, 2, 4), uniform(2, 1, 2)], deconv, **wide)
