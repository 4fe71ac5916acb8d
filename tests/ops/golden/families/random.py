"""Random numbers, from the published definitions of SplitMix64 and of Box and Muller's method."""

import math
from collections.abc import Iterator

import torch
from cases import Case, tensor


def units(state: int, count: int) -> torch.Tensor:
    values = []
    for _ in range(count):
        bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        values.append(((bits ^ bits >> 31) >> 11) / 2**53)
    return tensor(values)


def normal(draw: torch.Tensor) -> torch.Tensor:
    sizes, turns = units(int(draw), 12).reshape(2, 3, 2).unbind(2)
    return (-2 * (1 - sizes).log()).sqrt() * (2 * math.pi * turns).cos()


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    draw = tensor(1234567, torch.int64)
    options = {"dtype": torch.float64}
    yield Case("random", [draw], normal, shape=[2, 3], **options)
    yield Case(
        "random", [draw], lambda x: units(int(x), 5), distribution="uniform", shape=[5], **options
    )
