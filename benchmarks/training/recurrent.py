"""Stacks of LSTM or GRU layers that predict the next token."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .workload import Model, Workload, read_in_pytorch, read_in_tenon

_VOCABULARY = 64
_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
# For each of Tenon's gates, its place among PyTorch's.
_GATES = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}


def _reordered(x: Any, order: Any) -> Any:
    return x.reshape(len(order), -1)[order].reshape(x.shape)


@dataclass(frozen=True)
class Recurrent(Workload):
    """Each library holds the layers' weights in its own order of gates."""

    kind: Literal["lstm", "gru"]
    layers: int
    hidden: int
    steps: int
    batch: int

    def write(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        random, hidden, order = np.random.default_rng(0), self.hidden, _GATES[self.kind]

        def small(*shape: int) -> Any:
            return (random.uniform(-1, 1, shape) / hidden**0.5).astype(np.float32)

        theirs = {"tokens": random.standard_normal((_VOCABULARY, hidden), np.float32)}
        theirs["head"] = small(_VOCABULARY, hidden)
        ours = dict(theirs)
        for layer in range(self.layers):
            width = len(order) * hidden
            parts = [small(width, hidden), small(width, hidden), small(width), small(width)]
            theirs |= {f"{name}_l{layer}": x for name, x in zip(_PARTS, parts, strict=True)}
            weight, recurrent, *biases = (_reordered(x, order)[None] for x in parts)
            ours |= {f"input{layer}": weight, f"recurrent{layer}": recurrent}
            ours[f"bias{layer}"] = np.concatenate(biases, 1)
        save_file(theirs, folder / "pytorch_weights")
        save_file(ours, folder / "tenon_weights")
        text = random.integers(_VOCABULARY, size=(self.steps + 1, self.batch))
        save_file({"tokens": text[:-1], "labels": text[1:].flatten()}, folder / "data")

    def in_tenon(self, folder: Path) -> Model:
        import tenon

        weights, data = read_in_tenon(folder / "tenon_weights"), read_in_tenon(folder / "data")
        run = tenon.lstm if self.kind == "lstm" else tenon.gru

        def loss(tokens: Any, labels: Any) -> Any:
            x = tenon.gather(weights["tokens"], tokens)
            for layer in range(self.layers):
                w, r, b = (weights[f"{name}{layer}"] for name in ("input", "recurrent", "bias"))
                x = run(x, w, r, b, linear_before_reset=self.kind == "gru").y.reshape(x.shape)
            logits = tenon.linear(x.reshape((-1, self.hidden)), weights["head"])
            return tenon.cross_entropy(logits, labels)

        return Model(loss, weights, (data["tokens"], data["labels"]))

    def as_in_pytorch(self, gradients: dict[str, Any]) -> dict[str, Any]:
        named = {name: gradients[name] for name in ("tokens", "head")}
        order = np.argsort(_GATES[self.kind])
        for layer in range(self.layers):
            w, r, b = (
                np.asarray(gradients[f"{n}{layer}"])[0] for n in ("input", "recurrent", "bias")
            )
            for name, x in zip(_PARTS, [w, r, *np.split(b, 2)], strict=True):
                named[f"{name}_l{layer}"] = _reordered(x, order)
        return named

    def in_pytorch(self, folder: Path, setting: str) -> Model:
        import torch
        from torch.nn import functional

        weights, data = (
            read_in_pytorch(folder / "pytorch_weights"),
            read_in_pytorch(folder / "data"),
        )
        outer = {name: weights.pop(name).requires_grad_() for name in ("tokens", "head")}
        kind = torch.nn.LSTM if self.kind == "lstm" else torch.nn.GRU
        layers = kind(self.hidden, self.hidden, self.layers)
        layers.load_state_dict(weights)

        def loss(tokens: Any, labels: Any) -> Any:
            x = layers(functional.embedding(tokens, outer["tokens"]))[0]
            logits = functional.linear(x.flatten(0, 1), outer["head"])
            return functional.cross_entropy(logits, labels)

        return Model(
            loss, outer | dict(layers.named_parameters()), (data["tokens"], data["labels"])
        )


WORKLOADS = {
    "lstm": Recurrent("lstm", layers=2, hidden=256, steps=64, batch=32),
    "small-lstm": Recurrent("lstm", layers=2, hidden=64, steps=200, batch=8),
    "gru": Recurrent("gru", layers=2, hidden=256, steps=64, batch=32),
}
