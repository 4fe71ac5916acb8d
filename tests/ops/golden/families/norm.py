"""Batch, layer, RMS and group norm, LRN and dropout."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from cases import Case, Function, gradients, tensor, uniform
from torch import Tensor
from torch.nn import functional


def backward(
    op: str, function: Function, inputs: list[Tensor], kept: list[Tensor], **attributes: Any
) -> Case:
    """The gradients of all `inputs`, from an operator that takes dy and `kept`."""
    dy = uniform(*inputs[0].shape)
    return Case(
        f"{op}_backward", [dy, *kept], lambda *_: gradients(function, inputs, dy), **attributes
    )


def batch_norm_cases(x: Tensor, axis: int) -> Iterator[Case]:
    """Inference and training along one axis."""
    channels = x.shape[axis]
    scale, bias, mean = uniform(channels), uniform(channels), uniform(channels)
    variance = uniform(channels, low=0.5)
    values = x.movedim(axis, 0).flatten(1)
    batch = [values.mean(1), values.var(1, correction=0)]

    def norm(x: Tensor, *arrays: Tensor, training: bool) -> Tensor:
        scale, bias, *running = arrays
        first, second = running or (mean.clone(), variance.clone())
        y = functional.batch_norm(
            x.movedim(axis, 1), first, second, scale, bias, training, 0.3, 0.01
        )
        return y.movedim(1, axis)

    def train(*arrays: Tensor) -> list[Tensor]:
        return [norm(*arrays, training=True), *batch, *arrays[3:]]

    inputs = [x, scale, bias, mean, variance]
    same = {"axis": axis, "epsilon": 0.01}
    yield Case("batch_norm", inputs, partial(norm, training=False), **same)
    yield Case("batch_norm_training", inputs, train, momentum=0.3, **same)
    for training, statistics in ((False, [mean, variance]), (True, batch)):
        function = partial(norm, training=training)
        yield backward(
            "batch_norm", function, inputs[:3], [x, scale, *statistics], training=training, **same
        )


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 4, 3)
    yield from batch_norm_cases(x, 1)
    yield from batch_norm_cases(x, -1)

    for axis in (-1, 1):
        row = x.shape[axis:]
        scale, bias = uniform(*row), uniform(*row)

        def layer(x: Tensor, scale: Tensor, bias: Tensor, residual: Tensor | float = 0) -> Tensor:
            return functional.layer_norm(x + residual, scale.shape, scale, bias)

        def rms(x: Tensor, scale: Tensor) -> Tensor:
            return functional.rms_norm(x, scale.shape, scale, 1e-5)

        yield Case("layer_norm", [x, scale, bias], layer, axis=axis)
        yield Case("layer_norm", [x, scale, bias, uniform(*x.shape)], layer, axis=axis)
        yield backward("layer_norm", layer, [x, scale, bias], [x, scale], axis=axis)
        yield Case("rms_norm", [x, scale], rms, axis=axis)
        yield backward("rms_norm", rms, [x, scale], [x, scale], axis=axis)

    scale, bias = uniform(4), uniform(4)
    by_groups: dict[int, Function] = {
        2: lambda x, scale, bias: functional.group_norm(x, 2, scale, bias),
        4: lambda x, scale, bias: functional.instance_norm(x, weight=scale, bias=bias),
    }
    for groups, function in by_groups.items():
        yield Case("group_norm", [x, scale, bias], function, groups=groups)
        yield backward("group_norm", function, [x, scale, bias], [x, scale], groups=groups)

    for size in (3, 4):
        options: dict[str, Any] = {"size": size, "alpha": 0.7, "beta": 0.6, "k": 2.0}

        # PyTorch's even windows lean towards the first channel, ONNX's towards the last.
        def lrn(x: Tensor, options: dict[str, Any] = options) -> Tensor:
            return functional.local_response_norm(x.flip(1), **options).flip(1)

        yield Case("lrn", [x], lrn, **options)
        yield backward("lrn", lrn, [x], [x], **options)

    # PyTorch draws other masks, so only the two certain ones compare.
    for probability in (0.0, 1.0):
        drop = partial(functional.dropout, p=probability)
        inputs = [x, tensor(1, torch.int64)]
        yield Case("dropout", inputs, lambda x, _, drop=drop: drop(x), probability=probability)
