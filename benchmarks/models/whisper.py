"""Exports Whisper as an encoder, which gives what each layer of the decoder attends to, and a
decoder with a cache."""

import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

PARTS = ("key", "value")


class Encoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        states = self.model.model.encoder(features).last_hidden_state
        heard = []
        for layer in self.model.model.decoder.layers:
            attention = layer.encoder_attn
            for project in (attention.k_proj, attention.v_proj):
                heads = project(states).unflatten(2, (attention.num_heads, attention.head_dim))
                heard.append(heads.transpose(1, 2))
        return tuple(heard)


class Decoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """It is given each layer's past keys and values, and then those of the encoder."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, position_ids: torch.Tensor, *given: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        own, heard = transformers.DynamicCache(), transformers.DynamicCache()
        half = len(given) // 2
        for cache, parts in ((own, given[:half]), (heard, given[half:])):
            for layer, (keys, values) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                cache.update(keys, values, layer)
                # An update appends to an empty tensor, which would be exported as a copy.
                stored: Any = cache.layers[layer]
                stored.keys, stored.values = keys, values
        states = self.model.model.decoder(
            input_ids,
            encoder_hidden_states=torch.zeros(1, 1, self.model.config.d_model),
            past_key_values=transformers.EncoderDecoderCache(own, heard),
            position_ids=position_ids,
        ).last_hidden_state
        layers: Any = own.layers
        present = (part for layer in layers for part in (layer.keys, layer.values))
        return self.model.proj_out(states), *present


def _export(module: Any, example: Any, path: Path, inputs: Any, outputs: Any) -> None:
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            example,
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=False,
            opset_version=17,
            dynamic_axes=inputs | outputs,
        )


def _parts(config: Any) -> list[str]:
    return [f"{layer}.{part}" for layer in range(config.decoder_layers) for part in PARTS]


def write_encoder(model: Any, path: Path) -> None:
    config = model.config
    features = torch.zeros(2, config.num_mel_bins, 2 * config.max_source_positions)
    outputs = {f"heard.{part}": {0: "batch"} for part in _parts(config)}
    _export(Encoder(model), (features,), path, {"input_features": {0: "batch"}}, outputs)


def write_decoder(model: Any, path: Path) -> None:
    config, parts = model.config, _parts(model.config)
    heads = config.decoder_attention_heads
    batch, new, old = 2, 3, 5
    example = (
        torch.ones(batch, new, dtype=torch.int64),
        torch.arange(old, old + new).repeat(batch, 1),
        *(
            torch.zeros(batch, heads, length, config.d_model // heads)
            for length in (old, config.max_source_positions)
            for _ in parts
        ),
    )
    tokens = {0: "batch", 1: "sequence"}
    inputs = {
        "input_ids": tokens,
        "position_ids": tokens,
        **{f"past.{part}": {0: "batch", 2: "past"} for part in parts},
        **{f"heard.{part}": {0: "batch"} for part in parts},
    }
    outputs = {"logits": tokens, **{f"present.{part}": {0: "batch", 2: "total"} for part in parts}}
    _export(Decoder(model), example, path, inputs, outputs)
