"""The operators of language models. The gguf package stands in for PyTorch on its own formats."""

from collections.abc import Iterator

import gguf
import torch
from cases import Case, integers, tensor, uniform
from torch.nn.functional import scaled_dot_product_attention


def blocks() -> Iterator[Case]:
    weight, x = uniform(2, 32).float(), uniform(2, 32).float()
    for name in ("q4_0", "q8_0"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        data = torch.from_numpy(gguf.quantize(weight.numpy(), kind))
        values = torch.from_numpy(gguf.dequantize(data.numpy(), kind))
        yield Case("quantize_blocks", [weight], lambda _, data=data: data, format=name)
        rows = tensor([1, -2], torch.int64)
        yield Case("block_gather", [rows, data], lambda i, _, w=values: w[i], format=name)

        def product(x, _, w=values):
            return (x.double() @ w.double().T).float()

        def of_rounded(x, data, product=product):
            step = x.abs().amax(-1, keepdim=True) / 127
            return product((x / step).round() * step, data)

        yield Case("block_linear", [x, data], product, format=name, round_x=False)
        yield Case("block_linear", [x, data], of_rounded, format=name)


def rotations() -> Iterator[Case]:
    def by_neighbours(x, cos, sin):
        turned = torch.view_as_complex(x.reshape(2, 2, 2, 2)) * torch.complex(cos, sin)
        return torch.view_as_real(turned).flatten(-2)

    def by_halves(x, cos, sin):
        turned = torch.complex(x[..., :2], x[..., 2:4]) * torch.complex(cos, sin)
        return torch.cat([turned.real, turned.imag, x[..., 4:]], -1)

    angles = [uniform(2, 1, 2), uniform(2, 1, 2)]
    yield Case("rotary_embedding", [uniform(2, 2, 4), *angles], by_neighbours, interleaved=True)
    yield Case("rotary_embedding", [uniform(2, 2, 5), *angles], by_halves)


def as_cache(keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """From [16, heads, size] each."""
    pages = (keys.permute(1, 2, 0), values.permute(1, 0, 2))
    return torch.stack([each.flatten(1)[:, None] for each in pages])


def caches() -> Iterator[Case]:
    keys, values = uniform(16, 2, 2).float(), uniform(16, 2, 2).float()
    query, key, value = (uniform(3, heads, 2).float() for heads in (4, 2, 2))
    seen = [torch.cat([old[:5], new, old[8:]]) for old, new in ((keys, key), (values, value))]
    cache = as_cache(keys, values)
    written = [cache, key, value, tensor(5, torch.int64)]
    yield Case("write_to_cache", written, lambda *_: as_cache(*seen))
    behind = torch.arange(5, 8)[:, None] - torch.arange(16)
    for window in (0, 3):

        def attend(query, *_, window=window):
            mask = (behind >= 0) & (behind < (window or 16))
            heads = [each.double().transpose(0, 1) for each in (query, *seen)]
            y = scaled_dot_product_attention(*heads, mask, enable_gqa=True)
            return y.transpose(0, 1).float()

        inputs = [query, key, value, tensor([[5, 3]], torch.int64), cache]
        yield Case("cached_attention", inputs, attend, window=window)


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    yield from blocks()
    yield from rotations()
    yield from caches()
    for options in ({"temperature": 0.0}, {"top_k": 1}, {"top_p": 0.01}):
        yield Case(
            "sample", [uniform(3, 7), integers(high=99)], lambda x, _: x.argmax(-1), **options
        )
