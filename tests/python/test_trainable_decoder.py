"""Training each architecture, from both kinds of file, held to transformers and PEFT."""

import gguf
import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")

from test_decoder import IN_CHECKPOINTS, seeded_model  # noqa: E402

from benchmarks.decoders.files import rounded_to, write_gguf  # noqa: E402
from benchmarks.training.lora import round_as_tenon  # noqa: E402

TOKENS = np.random.default_rng(3).integers(0, 99, (2, 45))
LABELS = np.where(np.random.default_rng(4).random(TOKENS.shape) < 0.3, -100, TOKENS)
TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
FILES = [
    *((case, "folder") for case in ("tied", "odd sizes", "qwen2", "qwen3", "late windows")),
    *((case, "gguf") for case in ("biases", "mistral", "linear", "qwen2 yarn", "qwen3")),
]


def saved(model, kind, folder):
    if kind == "gguf":
        write_gguf(model, folder / "model.gguf", rounded_to("F32"))
        return folder / "model.gguf"
    model.save_pretrained(folder / "base")
    return folder / "base"


def adapted(model, folder, targets=TARGETS):
    """Puts a seeded adapter on the model, and saves it."""
    config = peft.LoraConfig(r=4, lora_alpha=2, target_modules=targets, init_lora_weights=False)
    model = peft.get_peft_model(model, config)
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return model, folder / "adapter"


def logits_of(model):
    with torch.no_grad():
        return model(torch.tensor(TOKENS)).logits.numpy()


def expect_gradients(decoder, model):
    expected = model(torch.tensor(TOKENS), labels=torch.tensor(LABELS)).loss
    expected.backward()
    loss = decoder.loss(TOKENS, LABELS)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = tenon.grad(loss, decoder.parameters)
    assert len(gradients) == sum(each.requires_grad for each in model.parameters())
    for name, gradient in gradients.items():
        theirs = model.base_model.model.get_parameter(name.replace(".weight", ".default.weight"))
        error = np.linalg.norm(gradient.numpy() - theirs.grad.numpy())
        assert error < 1e-4 * theirs.grad.norm(), name


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return saved(seeded_model(), "folder", tmp_path_factory.mktemp("decoder"))


def with_dropout(base, **options):
    lora = tenon.Lora(tenon.inspect_decoder(base).linear_layers, dropout=0.3)
    return tenon.load_trainable_decoder(base, lora, **options)


def take_steps(decoder, count, wrap=lambda step: step):
    optimizer = tenon.AdamW(decoder.parameters, 1e-2)

    def step(tokens):
        loss = decoder.loss(tokens, training=True)
        optimizer.step(tenon.grad(loss, decoder.parameters))
        return loss

    run = wrap(step)
    return [run(TOKENS).item() for _ in range(count)]


@pytest.mark.parametrize(("case", "kind"), FILES)
def test_training_generating_and_merging_agree_with_peft(case, kind, tmp_path):
    model = seeded_model(*IN_CHECKPOINTS[case])
    path = saved(model, kind, tmp_path)
    model, adapter = adapted(model, tmp_path)
    expected = logits_of(model)

    decoder = tenon.load_trainable_decoder(path, adapter)
    assert_allclose(decoder.logits(TOKENS).detach(), expected, atol=2e-4)
    expect_gradients(decoder, model)

    generating = tenon.load_decoder(path, cache="f32", adapter=adapter)
    whole = generating.start().feed(TOKENS[0], all_logits=True)
    assert_allclose(whole, expected[0], atol=2e-4)
    sequence = generating.start()
    sequence.feed(TOKENS[0, :-1])
    assert_array_equal(sequence.feed(TOKENS[0, -1]), whole[-1])

    tenon.save_merged_decoder(path, adapter, tmp_path / "merged", shard_bytes=100_000)
    assert (tmp_path / "merged" / "model.safetensors.index.json").exists()
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_allclose(logits_of(merged), expected, atol=2e-4)
    again = tenon.load_decoder(tmp_path / "merged", cache="f32")
    assert_allclose(again.start().feed(TOKENS[0], all_logits=True), expected[0], atol=2e-4)


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_an_adapted_head_is_untied_by_merging(tmp_path):
    model = seeded_model(*IN_CHECKPOINTS["tied"])
    path = saved(model, "folder", tmp_path)
    (path / "tokenizer.json").write_text("{}")
    model, adapter = adapted(model, tmp_path, ["lm_head", "k_proj"])
    expect_gradients(tenon.load_trainable_decoder(path, adapter), model)
    tenon.save_merged_decoder(path, adapter, tmp_path / "merged")
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_allclose(logits_of(merged), logits_of(model), atol=2e-4)
    assert (tmp_path / "merged" / "tokenizer.json").read_text() == "{}"
    tenon.save_merged_decoder(path, adapter, tmp_path / "halves", dtype="bf16")
    halves = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "halves")
    assert torch.equal(halves.lm_head.weight, merged.lm_head.weight.bfloat16())


@pytest.mark.parametrize("weights", ["stored", "q8", "q4"])
def test_gradients_are_those_of_the_rounded_weights(weights, tmp_path):
    model = seeded_model()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16()
    path = saved(model, "folder", tmp_path)
    round_as_tenon(model.float(), weights)
    model, adapter = adapted(model, tmp_path)
    before = tenon.memory_stats().packed_bytes
    decoder = tenon.load_trainable_decoder(path, adapter, weights)
    expect_gradients(decoder, model)
    # The panels of so small a model are partly padding.
    assert tenon.memory_stats().packed_bytes - before < 1.6 * sum(
        decoder.info.weight_bytes.values()
    )


def test_a_quantised_gguf_file_trains_and_merges(tmp_path):
    def encode(name, values):
        return rounded_to("Q5_0" if ".attn_q." in name else "Q4_1")(name, values)

    model = seeded_model()
    write_gguf(model, tmp_path / "model.gguf", encode)
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:
            stored = encode(name.replace("q_proj", "attn_q"), parameter.detach().numpy())
            parameter.data = torch.from_numpy(gguf.dequantize(*stored))
    model, adapter = adapted(model, tmp_path)
    expect_gradients(tenon.load_trainable_decoder(tmp_path / "model.gguf", adapter), model)
    tenon.save_merged_decoder(tmp_path / "model.gguf", adapter, tmp_path / "merged")
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_allclose(logits_of(merged), logits_of(model), atol=2e-4)


def test_peft_and_generating_see_what_was_trained(base, tmp_path):
    decoder = tenon.load_trainable_decoder(base)
    untrained = tenon.load_decoder(base, adapter=decoder.adapter)
    losses = take_steps(decoder, 10)
    assert losses[-1] < losses[0] - 1
    decoder.adapter.save(tmp_path)
    expected = logits_of(peft.PeftModel.from_pretrained(seeded_model(), tmp_path))
    with tenon.no_grad():
        assert_allclose(decoder.logits(TOKENS), expected, atol=2e-4)
    trained = tenon.load_decoder(base, cache="f32", adapter=decoder.adapter)
    assert_allclose(trained.start().feed(TOKENS[1]), expected[1, -1], atol=2e-4)
    assert_array_equal(
        untrained.start().feed(TOKENS[1]), tenon.load_decoder(base).start().feed(TOKENS[1])
    )


def test_merging_gives_the_model_that_was_trained_on_rounded_weights(base, tmp_path):
    adapter = tenon.Lora(tenon.inspect_decoder(base).linear_layers, base_model=str(base))
    decoder = tenon.load_trainable_decoder(base, adapter, weights="q4")
    take_steps(decoder, 3)
    with tenon.scope(precision="bf16"):
        tenon.save_merged_decoder(base, adapter, tmp_path / "merged", weights="q4")
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_allclose(logits_of(merged), decoder.logits(TOKENS).detach(), atol=2e-4)
    adapter.save(tmp_path / "adapter")
    assert peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter").peft_config
    with pytest.raises(tenon.InvalidArgument, match="targets is empty"):
        tenon.Lora(decoder.info.linear_layers, targets=[])


def test_losses_reduce_and_ignore_padding(base):
    decoder = tenon.load_trainable_decoder(base)
    with tenon.no_grad():
        each = decoder.loss(TOKENS, LABELS, reduction="none").numpy()
        assert_array_equal(each == 0, LABELS[:, 1:] == -100)
        total = decoder.loss(TOKENS, LABELS.astype(np.int32), reduction="sum").item()
        assert total == pytest.approx(each.sum(), rel=1e-5)
        short = decoder.loss(TOKENS[:1, :20].astype(np.int32), LABELS[:1, :20], reduction="none")
        assert_allclose(short, each[:1, :19], atol=1e-4)


def test_dropout_draws_anew_and_resumes(base, tmp_path):
    decoder = with_dropout(base)
    take_steps(decoder, 2)
    tenon.save_checkpoint(tmp_path / "run", decoder.parameters, generators=[decoder.generator])
    first, second = (decoder.loss(TOKENS, training=True).item() for _ in range(2))
    assert first != second
    assert len({decoder.loss(TOKENS).item() for _ in range(2)}) == 1
    resumed = with_dropout(base, seed=5)
    tenon.load_checkpoint(tmp_path / "run", resumed.parameters, generators=[resumed.generator])
    assert [resumed.loss(TOKENS, training=True).item() for _ in range(2)] == [first, second]


def test_recomputing_or_compiling_the_step_changes_only_rounding(base):
    expected = take_steps(with_dropout(base), 4)
    assert_allclose(take_steps(with_dropout(base, recompute=True), 4), expected, rtol=1e-4)
    assert_allclose(take_steps(with_dropout(base), 4, tenon.compile), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TOKENS[0]], r"\[batch, length\].*i64\[45\]"),
        ([TOKENS.astype(np.float32)], "i64 or i32"),
        ([TOKENS[:0]], "not empty"),
        ([TOKENS[:, :1]], "two tokens or more"),
        ([np.zeros((1, 513), np.int64)], "context of 512"),
        ([np.array([[1, 2], [99, 3]])], r"token 99 at \[1, 0\]"),
        ([LABELS], "token -100"),
        ([TOKENS, -TOKENS], "label -"),
        ([TOKENS, LABELS[:, 1:]], r"labels \[2, 44\]"),
    ],
)
def test_bad_tokens_are_named(arguments, message, base):
    with pytest.raises(tenon.InvalidArgument, match=message):
        tenon.load_trainable_decoder(base).loss(*arguments)


def test_a_negative_token_is_refused_in_a_compiled_function(base):
    decoder = tenon.load_trainable_decoder(base)
    with pytest.raises(tenon.InvalidArgument, match="out of range"):
        tenon.compile(lambda tokens: decoder.logits(tokens))(np.array([[1, -2]]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_hidden_layers": 4}, "no linear layer 'model.layers.3"),
        ({"num_key_value_heads": 1}, "k_proj' takes 64 features to 16, but the model's.*to 32"),
    ],
)
def test_an_adapter_for_another_model_is_refused(settings, message, base, tmp_path):
    _, adapter = adapted(seeded_model("llama", settings), tmp_path)
    for call in (
        lambda: tenon.load_decoder(base, adapter=adapter),
        lambda: tenon.load_trainable_decoder(base, adapter),
        lambda: tenon.save_merged_decoder(base, adapter, tmp_path / "merged"),
    ):
        with pytest.raises(tenon.InvalidArgument, match=message):
            call()


def test_merging_holds_a_shard_at_a_time(tmp_path):
    model = seeded_model("llama", {"num_hidden_layers": 24})
    path = saved(model, "folder", tmp_path)
    lora = tenon.Lora(tenon.inspect_decoder(path).linear_layers)
    tenon.release_memory()
    before = tenon.memory_stats().live_bytes
    tenon.save_merged_decoder(path, lora, tmp_path / "merged", shard_bytes=200_000)
    assert tenon.memory_stats().peak_bytes - before < 4 * model.num_parameters() / 3


def test_a_failed_merge_leaves_nothing(base, tmp_path):
    lora = tenon.load_trainable_decoder(base).adapter
    with pytest.raises(tenon.FileError, match="not an empty folder"):
        tenon.save_merged_decoder(base, lora, base)
    with tenon.no_grad():
        lora.parameters["model.layers.2.mlp.up_proj.lora_B.weight"][...] = 1e6
    with pytest.raises(tenon.InvalidArgument, match=r"2\.mlp\.up_proj.*not finite in f16"):
        tenon.save_merged_decoder(base, lora, tmp_path / "merged", dtype="f16", shard_bytes=1)
    path = saved(seeded_model(*IN_CHECKPOINTS["llama3"]), "gguf", tmp_path)
    with pytest.raises(tenon.Unsupported, match="rope_freqs"):
        tenon.save_merged_decoder(path, lora, tmp_path / "merged")
    assert list(tmp_path.iterdir()) == [path]
