"""Each architecture, from both kinds of file, held to transformers on seeded weights."""

import copy
import json

import gguf
import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from benchmarks.decoders.files import rounded_to, write_gguf  # noqa: E402

TOKENS = np.random.default_rng(3).integers(0, 99, 300)
SIZES = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "eos_token_id": 2,
}
ORIGINAL = {"original_max_position_embeddings": 128, "factor": 4.0}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0} | ORIGINAL
YARN = {"rope_type": "yarn"} | ORIGINAL

IN_BOTH = {
    "llama": ("llama", {}),
    "tied": ("llama", {"tie_word_embeddings": True, "num_key_value_heads": 4}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 10}),
    "odd sizes": ("llama", {"hidden_size": 36, "intermediate_size": 51, "head_dim": 18}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.5}}),
    "llama3": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 5e5}}),
    "mistral": ("mistral", {"sliding_window": 37, "num_key_value_heads": 1}),
    "qwen2": ("qwen2", {"rms_norm_eps": 1e-3}),
    "qwen2 yarn": ("qwen2", {"rope_parameters": YARN}),
    "qwen3": ("qwen3", {"head_dim": 32, "rope_parameters": {"rope_theta": 1e6}}),
}
IN_CHECKPOINTS = IN_BOTH | {
    "late windows": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    ),
    "yarn's options": (
        "qwen3",
        {
            "rope_parameters": YARN
            | {"beta_fast": 8.0, "truncate": False, "mscale": 2.0, "mscale_all_dim": 1.0}
        },
    ),
    "yarn's gain": (
        "qwen3",
        {"attention_bias": True, "rope_parameters": YARN | {"attention_factor": 0.8}},
    ),
}


def seeded_model(architecture="llama", settings=None):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        architecture, **SIZES | copy.deepcopy(settings or {})
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1 if "norm" in name else 0, 0.15)
    return model


def logits_of(model):
    with torch.no_grad():
        return model(torch.tensor(TOKENS[None])).logits[0].numpy()


def expect_logits(path, model, tolerance=2e-4, cache="f32", **options):
    sequence = tenon.load_decoder(path, cache=cache, **options).start()
    parts = [sequence.feed(part, all_logits=True) for part in np.split(TOKENS, [270, 271, 272])]
    assert_allclose(np.concatenate(parts), logits_of(model), atol=tolerance)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    seeded_model().save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("case", IN_CHECKPOINTS)
def test_a_checkpoint_gives_transformers_logits(case, tmp_path):
    model = seeded_model(*IN_CHECKPOINTS[case])
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    expect_logits(tmp_path, model)
    assert tenon.inspect_decoder(tmp_path).parameters == model.num_parameters()


@pytest.mark.parametrize("case", IN_BOTH)
def test_a_gguf_file_gives_transformers_logits(case, tmp_path):
    model = seeded_model(*IN_BOTH[case])
    write_gguf(model, tmp_path / "model.gguf", rounded_to("F32"))
    expect_logits(tmp_path / "model.gguf", model)
    assert tenon.inspect_decoder(tmp_path / "model.gguf").end_tokens == [2]


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_halves_stay_two_bytes_and_lose_nothing(dtype, tmp_path):
    model = seeded_model()
    for parameter in model.parameters():
        parameter.data = parameter.data.to(torch.bfloat16 if dtype == "bf16" else torch.float16)
    model.save_pretrained(tmp_path)
    before = tenon.memory_stats().packed_bytes
    decoder = tenon.load_decoder(tmp_path)
    assert tenon.memory_stats().packed_bytes - before < 1.1 * decoder.info.weight_bytes[dtype]
    expect_logits(tmp_path, model.float())
    expect_logits(tmp_path / "model.safetensors", model, 2e-2, cache="f16")


def test_a_split_file_may_mix_formats(tmp_path):
    kinds = {
        "attn_q": "Q4_0",
        "attn_k": "Q4_0",
        "attn_v": "Q5_1",
        "ffn_gate": "Q5_0",
        "ffn_up": "F16",
    }
    model = seeded_model("qwen2")

    def encode(name, values):
        stored, kind = rounded_to(kinds.get(name.split(".")[-2], "Q8_0"))(name, values)
        values[:] = gguf.dequantize(stored, kind)  # These are the model's own.
        return stored, kind

    write_gguf(model, tmp_path / "model.gguf", encode, split_max_tensors=20)
    first = min(tmp_path.iterdir())
    assert set(tenon.inspect_decoder(first, "q8").weight_bytes) == {
        "f32",
        "q4_0",
        "q5_0",
        "q5_1",
        "q8_0",
    }
    error = tenon.load_decoder(first).start().feed(TOKENS, True) - logits_of(model)
    assert np.linalg.norm(error) < 0.04 * np.linalg.norm(logits_of(model))


def test_rounded_weights_are_small_and_near(tmp_path):
    model = seeded_model("llama", {"hidden_size": 256, "intermediate_size": 80})
    for parameter in model.parameters():
        parameter.data *= 0.3 if parameter.ndim == 2 else 1
    model.save_pretrained(tmp_path)
    expected = logits_of(model)
    for weights, formats, tolerance in (("q8", {"q8_0"}, 0.03), ("q4", {"q4_z", "q6_k"}, 0.25)):
        decoder = tenon.load_decoder(tmp_path, weights)
        assert set(decoder.info.weight_bytes) == formats | {"f32"}
        error = decoder.start().feed(TOKENS, all_logits=True) - expected
        assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "older",
    [
        {"rope_theta": 500, "rope_scaling": None},
        {"rope_theta": 500.0, "rope_scaling": {"type": "linear", "factor": 2}},
        {"rope_theta": 500.0, "rope_scaling": LLAMA3, "head_dim": None, "unsloth_fixed": True},
    ],
)
def test_an_older_config_means_the_same(older, folder):
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    (folder / "config.json").write_text(json.dumps(config | older))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config | older), encoding="utf-8-sig")
    expect_logits(folder, model)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model_type": "gemma2"}, tenon.Unsupported, "gemma2"),
        ({"hidden_act": "gelu"}, tenon.Unsupported, "hidden_act.*gelu"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, tenon.Unsupported, "dynamic"),
        ({"rope_parameters": {"mrope_section": [2, 6]}}, tenon.Unsupported, "mrope_section"),
        ({"partial_rotary_factor": 0.5}, tenon.Unsupported, "partial_rotary_factor"),
        ({"final_logit_softcapping": 30.0}, tenon.Unsupported, "final_logit_softcapping"),
        ({"quantization_config": {"bits": 4}}, tenon.Unsupported, "quantization_config"),
        ({"sliding_window": 16}, tenon.Unsupported, "sliding_window"),
        ({"layer_types": ["linear_attention"] * 3}, tenon.Unsupported, "linear_attention"),
        ({"num_hidden_layers": 2}, tenon.Unsupported, "model.layers.2.*no place"),
        ({"num_hidden_layers": 4}, tenon.FileError, "model.layers.3.*missing"),
        ({"num_hidden_layers": 2**31 - 1}, tenon.FileError, "num_hidden_layers"),
        ({"attention_bias": True}, tenon.FileError, "q_proj.bias.*missing"),
        ({"head_dim": 2**30}, tenon.FileError, "q_proj.weight.*shape"),
        ({"num_key_value_heads": 3}, tenon.FileError, "3 key heads"),
        ({"vocab_size": None}, tenon.FileError, "vocab_size.*missing"),
        ({"hidden_size": "64"}, tenon.FileError, "hidden_size.*not a size"),
        ({"rms_norm_eps": -1}, tenon.FileError, "rms_norm_eps"),
    ],
)
def test_a_setting_is_refused_by_name(changes, error, message, folder):
    edit(folder / "config.json", **changes)
    with pytest.raises(error, match=message):
        tenon.load_decoder(folder)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        (b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0mamba", tenon.Unsupported, "mamba"),
        (b"llama.vocab_size", b"llama.novel_size", tenon.Unsupported, "llama.novel_size"),
        (b"llama.block_count", b"other.block_count", tenon.FileError, "block_count.*missing"),
        (b"blk.1.ffn_up.", b"blk.1.ffn_xp.", tenon.FileError, "blk.1.ffn_up.weight.*missing"),
    ],
)
def test_a_gguf_file_is_refused_by_name(old, new, error, message, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(seeded_model(), path, rounded_to("Q8_0"))
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(error, match=message):
        tenon.load_decoder(path)


def test_a_folder_that_is_not_whole_is_refused(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(tenon.FileError, match=r"model\.safetensors.*cut off"):
        tenon.load_decoder(folder)
    weights.rename(folder / "pytorch_model.bin")
    with pytest.raises(tenon.FileError, match=r"neither model\.safetensors"):
        tenon.load_decoder(folder)
    (folder / "config.json").write_text("{")
    with pytest.raises(tenon.FileError, match=r"config\.json is not valid JSON"):
        tenon.load_decoder(folder)


def test_another_file_in_the_folder_is_not_taken_for_the_model(folder):
    with pytest.raises(tenon.FileError, match="give a checkpoint's folder"):
        tenon.load_decoder(folder / "tuned.safetensors")


def test_a_tied_model_may_have_kept_only_its_head(tmp_path):
    model = seeded_model("llama", {"tie_word_embeddings": True})
    model.save_pretrained(tmp_path)
    weights = tenon.load_safetensors(tmp_path / "model.safetensors")
    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    tenon.save_safetensors(tmp_path / "model.safetensors", weights)
    expect_logits(tmp_path, model)


def test_yarn_may_be_added_to_a_config_by_hand(tmp_path):
    model = seeded_model("qwen3", {"rope_parameters": YARN | {"rope_theta": 1e6}})
    model.save_pretrained(tmp_path)
    plain = {"rope_type": "default", "rope_theta": 1e6}
    edit(
        tmp_path / "config.json",
        rope_parameters=plain,
        rope_scaling=YARN,
        max_position_embeddings=128,
    )
    expect_logits(tmp_path, model)


def test_a_gguf_files_end_tokens_are_also_known_by_their_text(tmp_path, monkeypatch):
    texts = ["a", "<|im_end|>", "</s>", "<|eot_id|>"]
    monkeypatch.setattr(
        gguf.GGUFWriter, "add_tokenizer_model", lambda self, _: self.add_token_list(texts)
    )
    write_gguf(seeded_model(), tmp_path / "blob", rounded_to("F16"))
    assert sorted(tenon.inspect_decoder(tmp_path / "blob").end_tokens) == [1, 2, 3]


def test_a_large_head_is_not_read_on_top_of_all_else_and_no_file_is_read_later(tmp_path):
    model = seeded_model("qwen3", {"vocab_size": 20000, "intermediate_size": 5000, "head_dim": 16})
    model.bfloat16().save_pretrained(tmp_path)
    tenon.release_memory()
    decoder = tenon.load_decoder(tmp_path)
    stats = tenon.memory_stats()
    assert stats.peak_bytes - stats.live_bytes < 20000 * 64
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert np.isfinite(decoder.start().feed(TOKENS)).all()


def test_generation_is_that_of_transformers(folder):
    prompt = TOKENS[:9]
    model = seeded_model()
    whole = model.generate(torch.tensor(prompt[None]), max_new_tokens=30, eos_token_id=None)
    text = whole[0, 9:].tolist()
    edit(folder / "generation_config.json", eos_token_id=[98, text[20]])
    decoder = tenon.load_decoder(folder, cache="f32")
    stream = decoder.generate(prompt, max_tokens=30, temperature=0)
    assert stream.stop_reason is None
    assert list(stream) == text[: text.index(text[20])]
    assert (stream.stop_reason, stream.end_token) == ("end_token", text[20])
    assert list(decoder.generate(prompt, 30, end_tokens=[], prompt_lookup=True)) == text


def test_sampling_repeats_only_with_a_seed(folder):
    decoder = tenon.load_decoder(folder)

    def text(**options):
        return list(decoder.generate([1], 40, temperature=1, end_tokens=[], **options))

    assert text(seed=2**64 - 1) == text(seed=2**64 - 1) != text(seed=1)
    assert text() != text()


def test_tokens_come_in_any_form_and_generation_can_be_cancelled(folder):
    decoder = tenon.load_decoder(folder)
    sequence = decoder.start()
    for tokens in (1, [2], (3,), range(4, 6), np.uint8([6]), torch.tensor([7]), tenon.array([8])):
        assert sequence.feed(tokens).shape == (99,)
    for bad in ("text", [1.0], [[1]], [1, [2]], [], [2**70], None):
        with pytest.raises(tenon.InvalidArgument):
            sequence.feed(bad)
    assert sequence.tokens == list(range(1, 9))
    twin = copy.copy(sequence)
    assert_array_equal(*decoder.feed([sequence, twin], [9, [9]]))

    token = tenon.CancelToken()
    stream = sequence.generate([1], end_tokens=[], cancel=token)
    next(stream)
    token.cancel()
    with pytest.raises(tenon.Cancelled):
        next(stream)
    assert (len(sequence), len(twin)) == (10, 9)
