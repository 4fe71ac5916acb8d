"""Makes GGUF files from models in transformers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

Encode = Callable[[str, NDArray[np.float32]], tuple[NDArray[Any], Any]]
"""Takes a matrix's name in the file and its values, and gives its stored form and GGML type."""


def smollm2_folder() -> Path:
    """Downloads the checkpoint, unless that has been done."""
    from huggingface_hub import hf_hub_download

    for name in ("config", "generation_config", "tokenizer", "tokenizer_config"):
        hf_hub_download(SMOLLM2, f"{name}.json")
    return Path(hf_hub_download(SMOLLM2, "model.safetensors")).parent


def rounded_to(kind: str) -> Encode:
    """Encodes every matrix as one of the types that the gguf package writes, such as "Q8_0"."""
    stored = gguf.GGMLQuantizationType[kind]
    return lambda _, values: (gguf.quantize(values, stored), stored)


def _add_rotation(writer: Any, model: Any) -> None:
    rope = model.config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "llama3":
        scaled = model.model.rotary_emb.inv_freq.numpy()
        plain = rope["rope_theta"] ** -(np.arange(len(scaled)) / len(scaled))
        writer.add_tensor("rope_freqs.weight", (plain / scaled).astype(np.float32))


def write_gguf(model: Any, path: Path, encode: Encode, **splitting: int) -> None:
    """Writes a causal model as llama.cpp's converter would, but without a tokenizer."""
    config = model.config
    architecture = "llama" if config.model_type == "mistral" else config.model_type
    head_size = model.model.layers[0].self_attn.head_dim
    writer = gguf.GGUFWriter(path, architecture, **splitting)
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    writer.add_tokenizer_model("none")
    if config.eos_token_id is not None:
        writer.add_eos_token_id(config.eos_token_id)
    _add_rotation(writer, model)

    known = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    for own_name, parameter in model.named_parameters():
        name = names.get_name(own_name, try_suffixes=(".weight", ".bias"))
        values = parameter.detach().float().numpy()
        if architecture == "llama" and (".attn_q." in name or ".attn_k." in name):
            halves = values.reshape(-1, 2, head_size // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored, kind = encode(name, values) if values.ndim == 2 else (values, None)
        writer.add_tensor(name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def smollm2() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(smollm2_folder(), dtype=torch.float32)


def seeded_370m() -> Any:
    """A Llama whose width divides into blocks of 256, as SmolLM2's does not."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=1024,
        intermediate_size=3584,
        num_hidden_layers=24,
        num_attention_heads=16,
        num_key_value_heads=4,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()  # As its file will have them.
    return model
