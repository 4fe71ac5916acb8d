"""Networks with the architecture of GPT-2 and seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .workload import Model, Workload, read_in_pytorch, read_in_tenon

_HEAD_SIZE = 64


@dataclass(frozen=True)
class Operators:
    """What the network needs of a library."""

    embed: Callable[[Any, Any], Any]
    linear: Callable[..., Any]
    layer_norm: Callable[[Any, Any, Any], Any]
    gelu: Callable[[Any], Any]
    split_in_three: Callable[[Any], Any]
    swap_axes: Callable[[Any, int, int], Any]
    causal_attention: Callable[[Any, Any, Any], Any]
    cross_entropy: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Gpt(Workload):
    layers: int
    width: int
    vocabulary: int
    batch: int
    length: int

    def write(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        random, width = np.random.default_rng(0), self.width
        shapes: dict[str, tuple[int, ...]] = {"final": (width,)}
        for layer in range(self.layers):
            shapes |= {f"{layer}.norm1": (width,), f"{layer}.norm2": (width,)}
            shapes |= {f"{layer}.qkv": (3 * width, width), f"{layer}.out": (width, width)}
            shapes |= {f"{layer}.up": (4 * width, width), f"{layer}.down": (width, 4 * width)}

        def small(*shape: int) -> Any:
            return 0.02 * random.standard_normal(shape, np.float32)

        weights = {"tokens": small(self.vocabulary, width), "positions": small(self.length, width)}
        for name, shape in shapes.items():
            weights[f"{name}.weight"] = small(*shape) + int(len(shape) == 1)
            weights[f"{name}.bias"] = small(shape[0])
        save_file(weights, folder / "weights")
        text = random.integers(self.vocabulary, size=(self.batch, self.length + 1))
        save_file({"tokens": text[:, :-1].copy(), "labels": text[:, 1:].flatten()}, folder / "data")

    def _model(self, ops: Operators, weights: dict[str, Any], data: dict[str, Any]) -> Model:
        def of(name: str) -> tuple[Any, Any]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        def heads(x: Any) -> Any:
            return ops.swap_axes(x.reshape((self.batch, self.length, -1, _HEAD_SIZE)), 1, 2)

        def loss(tokens: Any, labels: Any) -> Any:
            x = ops.embed(weights["tokens"], tokens) + weights["positions"]
            for layer in range(self.layers):
                qkv = ops.linear(ops.layer_norm(x, *of(f"{layer}.norm1")), *of(f"{layer}.qkv"))
                mixed = ops.causal_attention(*map(heads, ops.split_in_three(qkv)))
                mixed = ops.swap_axes(mixed, 1, 2).reshape((self.batch, self.length, self.width))
                x = x + ops.linear(mixed, *of(f"{layer}.out"))
                up = ops.linear(ops.layer_norm(x, *of(f"{layer}.norm2")), *of(f"{layer}.up"))
                x = x + ops.linear(ops.gelu(up), *of(f"{layer}.down"))
            logits = ops.linear(ops.layer_norm(x, *of("final")), weights["tokens"])
            return ops.cross_entropy(logits.reshape((-1, self.vocabulary)), labels)

        return Model(loss, weights, (data["tokens"], data["labels"]))

    def in_tenon(self, folder: Path) -> Model:
        import tenon

        ops = Operators(
            tenon.gather,
            tenon.linear,
            tenon.layer_norm,
            tenon.gelu_tanh,
            lambda x: tenon.split_evenly(x, 3, -1),
            tenon.swap_axes,
            lambda q, k, v: tenon.attention(q, k, v, causal=True),
            tenon.cross_entropy,
        )
        return self._model(ops, read_in_tenon(folder / "weights"), read_in_tenon(folder / "data"))

    def in_pytorch(self, folder: Path, setting: str) -> Model:
        import torch
        from torch.nn import functional

        ops = Operators(
            lambda table, tokens: functional.embedding(tokens, table),
            functional.linear,
            lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
            lambda x: functional.gelu(x, approximate="tanh"),
            lambda x: x.chunk(3, -1),
            torch.transpose,
            lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
            functional.cross_entropy,
        )
        weights = {k: x.requires_grad_() for k, x in read_in_pytorch(folder / "weights").items()}
        return self._model(ops, weights, read_in_pytorch(folder / "data"))


WORKLOADS = {
    "gpt": Gpt(layers=4, width=256, vocabulary=256, batch=8, length=128),
    "wide-gpt": Gpt(layers=6, width=768, vocabulary=50257, batch=2, length=64),
}
