"""Linear layers, matrix products and attention."""

from collections.abc import Iterator
from functools import partial

import torch
from cases import Case, gradients, integers, tensor, uniform
from torch.nn import functional

attention = partial(functional.scaled_dot_product_attention, enable_gqa=True)


def capped(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
) -> torch.Tensor:
    """Attention with scale 0.7 and soft cap 1.5, which PyTorch's own function lacks."""
    return (1.5 * (0.7 * query @ key.mT / 1.5).tanh() + mask).softmax(-1) @ value


def attention_cases() -> Iterator[Case]:
    """Grouped heads under each kind of mask."""
    heads = [uniform(1, 4, 3, 2), uniform(1, 2, 4, 2), uniform(1, 2, 4, 3)]
    dy = uniform(1, 4, 3, 3)
    seen = tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], torch.bool)
    offsets = uniform(3, 4).masked_fill(~seen, -torch.inf)
    yield Case("attention", heads, attention)
    yield Case("attention", [*heads, seen], attention)
    yield Case("attention", [*heads, offsets], partial(attention, scale=0.3), scale=0.3)
    yield Case("attention", heads, partial(attention, is_causal=True), causal=True)
    shifted = partial(attention, attn_mask=torch.ones(3, 4, dtype=torch.bool).tril(1))
    yield Case("attention", heads, shifted, causal=True, causal_offset=1)
    masked = gradients(partial(attention, attn_mask=seen), heads, dy)
    yield Case("attention_backward", [dy, *heads, seen], lambda *_: masked)

    inputs = [uniform(1, 1, 3, 2), uniform(1, 1, 4, 2), uniform(1, 1, 4, 3), uniform(1, 1, 3, 4)]
    dy = uniform(1, 1, 3, 3)
    yield Case("attention", inputs, capped, scale=0.7, soft_cap=1.5)
    yield Case(
        "attention_backward",
        [dy, *inputs],
        lambda *_: gradients(capped, inputs, dy),
        scale=0.7,
        soft_cap=1.5,
    )


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    yield Case("linear", [uniform(2, 2, 3), uniform(4, 3), uniform(4)], functional.linear)
    yield Case("linear", [uniform(3), uniform(2, 3)], functional.linear)
    yield Case(
        "linear",
        [uniform(2, 3), uniform(4, 3), uniform(4), uniform(2, 4)],
        lambda x, weight, bias, rest: functional.gelu(functional.linear(x, weight, bias) + rest),
        activation="gelu",
    )
    for a, b in [([3], [3]), ([3], [2, 3, 2]), ([2, 2, 3], [3]), ([2, 1, 2, 3], [3, 3, 2])]:
        yield Case("matmul", [uniform(*a), uniform(*b)], torch.matmul)
    wrapping = [integers(3, 3, low=-128, high=128, dtype=torch.int8) for _ in range(2)]
    yield Case("matmul", wrapping, torch.matmul)
    yield from attention_cases()
