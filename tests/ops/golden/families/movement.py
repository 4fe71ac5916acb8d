"""Joining, padding, rearranging, running sums and top-k."""

from collections.abc import Iterator
from functools import partial

import torch
from cases import Case, integers, tensor, uniform
from torch.nn import functional


def pad_cases() -> Iterator[Case]:
    """PyTorch lists the amounts from the last axis to the first."""
    x = uniform(1, 2, 3, 4)
    for mode, name in [("reflect", "reflect"), ("edge", "replicate"), ("wrap", "circular")]:
        padded = partial(functional.pad, pad=(3, 1, 0, 2), mode=name)
        yield Case("pad", [x], padded, padding=[0, 3], padding_end=[2, 1], mode=mode)
    cropped = partial(functional.pad, pad=(-1, 2, 1, -2), value=1.5)
    yield Case("pad", [x], cropped, padding=[1, -1], padding_end=[-2, 2], value=1.5)
    tiled = partial(torch.tile, dims=(2, 3))
    yield Case("pad", [uniform(2, 2)], tiled, padding_end=[2, 4], mode="wrap")


def block_cases() -> Iterator[Case]:
    """The order that PyTorch lacks is spelled out as ONNX defines it."""
    deep, wide = uniform(1, 8, 2, 3), uniform(1, 2, 4, 6)
    order = "channels_first"
    yield Case("depth_to_space", [deep], torch.nn.PixelShuffle(2), block_size=2, order=order)
    yield Case("space_to_depth", [wide], torch.nn.PixelUnshuffle(2), block_size=2, order=order)
    yield Case(
        "depth_to_space",
        [deep],
        lambda x: x.reshape(1, 2, 2, 2, 2, 3).permute(0, 3, 4, 1, 5, 2).reshape(wide.shape),
        block_size=2,
    )
    yield Case(
        "space_to_depth",
        [wide],
        lambda x: x.reshape(1, 2, 2, 2, 3, 2).permute(0, 3, 5, 1, 2, 4).reshape(deep.shape),
        block_size=2,
    )


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 3, 4)
    parts = [x, uniform(2, 0, 4), uniform(2, 1, 4)]
    yield Case("concat", parts, lambda *parts: torch.cat(parts, -2), axis=-2)
    yield from pad_cases()
    yield from block_cases()
    yield Case("flip", [x], lambda x: x.flip(0, 1, 2))
    yield Case("flip", [x], lambda x: x.flip(-1, 0), axes=[-1, 0])
    yield Case("triangle", [x], lambda x: x.triu(1), diagonal=1)
    yield Case("triangle", [x], lambda x: x.tril(-1), diagonal=-1, upper=False)
    yield Case("cumsum", [x], lambda x: x.cumsum(1), axis=1)
    yield Case(
        "cumsum",
        [integers(2, 4, high=9)],
        lambda x: x.flip(1).cumsum(1).flip(1) - x,
        axis=-1,
        exclusive=True,
        reverse=True,
    )
    yield Case("top_k", [x], lambda x: x.topk(2, 1, largest=False), k=2, axis=1, largest=False)
    ties = tensor([1, float("nan"), 3, 1, -0.0, 3, 0])
    yield Case("top_k", [ties], lambda x: x.sort(descending=True, stable=True), k=7)
    yield Case("cumprod", [x], lambda x: x.cumprod(1), axis=1)
    yield Case("cumprod", [x], lambda x: x.flip(0).cumprod(0).flip(0), reverse=True)
    yield Case("cumprod", [tensor([2, 0, 3])], lambda _: tensor([1, 2, 0]), exclusive=True)
    yield Case("logcumsumexp", [x], lambda x: x.logcumsumexp(-1), axis=-1)
    extremes = tensor([-torch.inf, -torch.inf, 1000, 1000, torch.inf, torch.inf])
    yield Case("logcumsumexp", [extremes], lambda x: x.logcumsumexp(0))
    yield Case("bitcast", [x.float()], lambda x: x.view(torch.int32), dtype=torch.int32)
    yield Case("bitcast", [x.bfloat16()], lambda x: x.view(torch.int16), dtype=torch.int16)
