"""Exports a language model with its cache as inputs and outputs, as Optimum names them."""

import warnings
from pathlib import Path
from typing import Any

import torch
import transformers


class WithCache(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A causal model whose cache is a flat list of tensors: each layer's keys, then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        position_ids: torch.Tensor,
        *past: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = self.model(input_ids, attention_mask, position_ids, past_key_values=cache)
        layers: Any = cache.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))


def write_decoder(model: Any, path: Path, dynamo: bool = False) -> None:
    """Writes a transformers model in f32, with open batch, sequence and past sizes."""
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    # Exporters take sizes of 0 and 1 for constants, and equal sizes for one.
    batch, new, old = 2, 3, 5
    example = (
        torch.ones(batch, new, dtype=torch.int64),
        torch.ones(batch, old + new, dtype=torch.int64),
        torch.arange(old, old + new).repeat(batch, 1),
        *(torch.zeros(batch, heads, old, size) for _ in parts),
    )
    tokens = {0: "batch", 1: "sequence"}
    inputs = {
        "input_ids": tokens,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": tokens,
        **{f"past_key_values.{part}": {0: "batch", 2: "past"} for part in parts},
    }
    outputs = {"logits": tokens, **{f"present.{part}": {0: "batch", 2: "total"} for part in parts}}
    axes = [dict.fromkeys(named, torch.export.Dim.DYNAMIC) for named in inputs.values()]
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            WithCache(model.float()).eval(),
            example,
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            opset_version=None if dynamo else 17,
            dynamic_axes=None if dynamo else inputs | outputs,
            dynamic_shapes=(*axes[:3], tuple(axes[3:])) if dynamo else None,
            external_data=False,
            verbose=False,
        )
