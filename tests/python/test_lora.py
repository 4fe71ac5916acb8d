"""Adapters and their files, held to PEFT."""

import json
import shutil

import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

torch = pytest.importorskip("torch")
peft = pytest.importorskip("peft")

from transformers.pytorch_utils import Conv1D  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")

LAYERS = [
    tenon.LinearLayer("blocks.0.up", 5, 17),
    tenon.LinearLayer("blocks.0.down", 17, 6, transposed=True),
    tenon.LinearLayer("blocks.1.up", 6, 9),
    tenon.LinearLayer("blocks.1.down", 9, 4, transposed=True),
    tenon.LinearLayer("setup", 4, 4),
    tenon.LinearLayer("head", 4, 3, is_head=True),
]
NAMES = [layer.name for layer in LAYERS]
A = "base_model.model.blocks.0.up.lora_A.weight"
X = np.random.default_rng(0).standard_normal((2, 7, 5), np.float32)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = torch.nn.ModuleList(
            torch.nn.ModuleDict({"up": torch.nn.Linear(a, b), "down": Conv1D(c, b)})
            for a, b, c in ((5, 17, 6), (6, 9, 4))
        )
        self.setup, self.head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 3)

    def forward(self, x):
        for name in NAMES:
            x = self.get_submodule(name)(x).tanh()
        return x


def in_tenon(lora):
    weights, x = {k: v.numpy() for k, v in Net().state_dict().items()}, X
    for layer in LAYERS:
        weight, bias = weights[f"{layer.name}.weight"], weights[f"{layer.name}.bias"]
        y = tenon.linear(x, weight.T if layer.transposed else weight, bias)
        x = tenon.tanh(lora.apply(layer.name, x, y))
    return x


def in_peft(**options):
    usual = {"r": 3, "lora_alpha": 5, "target_modules": ["up", "down"], "init_lora_weights": False}
    return peft.get_peft_model(Net(), peft.LoraConfig(**usual | options))


def expect_same(lora, model):
    with torch.no_grad():
        assert_allclose(in_tenon(lora).detach(), model.eval()(torch.from_numpy(X)), atol=1e-6)


@pytest.fixture
def folder(tmp_path):
    in_peft().save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "targets", [["up"], ["1.down", "head"], ["blocks.0.up"], r".*\.\d+\.(?:up|down)", "se.*?|head"]
)
def test_targets_match_as_in_peft(targets):
    lora = tenon.Lora(LAYERS, targets=targets)
    assert lora.layers == in_peft(target_modules=targets).targeted_module_names


def test_a_new_adapter_starts_as_in_peft():
    assert (
        tenon.Lora(LAYERS).layers == tenon.Lora(LAYERS, targets="all-linear").layers == NAMES[:-1]
    )
    wide = [tenon.LinearLayer("wide", 400, 3)]
    a, b = tenon.Lora(wide, 16).parameters.values()
    assert (a.shape, b.shape, a.requires_grad, b.requires_grad) == ((16, 400), (3, 16), True, True)
    assert not b.detach().numpy().any()
    values = a.detach().numpy()
    assert_allclose([values.min(), values.max(), values.std()], [-0.05, 0.05, 0.0289], rtol=0.02)
    for seed in (0, 1):
        other = tenon.Lora(wide, 16, seed=seed).parameters["wide.lora_A.weight"]
        assert np.array_equal(other.detach(), values) == (seed == 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "lora_dropout": 0.25},
        {"rank_pattern": {"1.up": 2, "^blocks.0.down": 7}},
        {"alpha_pattern": {"up": 3, r"blocks\.[1-9]\.\w+": 0.5}, "target_modules": NAMES},
        {"layers_to_transform": [1], "layers_pattern": "blocks", "exclude_modules": ["down"]},
    ],
)
def test_files_go_both_ways(options, tmp_path):
    in_peft(**options).save_pretrained(tmp_path / "theirs")
    model = peft.PeftModel.from_pretrained(Net(), tmp_path / "theirs")
    lora = tenon.load_lora(tmp_path / "theirs")
    lora.require_fit(LAYERS)
    expect_same(lora, model)
    lora.save(tmp_path / "new" / "ours")
    again = peft.PeftModel.from_pretrained(Net(), tmp_path / "new" / "ours")
    assert again.peft_config["default"].lora_dropout == options.get("lora_dropout", 0)
    expect_same(lora, again)

    before, merged = Net().state_dict(), model.merge_and_unload().state_dict()
    for layer in (layer for layer in LAYERS if layer.name in lora.layers):
        name = f"{layer.name}.weight"
        assert_allclose(lora.delta(layer), merged[name] - before[name], atol=1e-6)


def test_the_first_pattern_in_the_file_counts(folder):
    path = folder / "adapter_config.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"alpha_pattern": {"up": 9, ".*": 1}})
    )
    lora = tenon.load_lora(folder)
    assert lora.scale("blocks.0.up") == 3
    expect_same(lora, peft.PeftModel.from_pretrained(Net(), folder))


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_halves_are_widened(dtype, folder):
    path = folder / "adapter_model.safetensors"
    halves = {name: x.astype(dtype) for name, x in tenon.load_safetensors(path).items()}
    tenon.save_safetensors(path, halves)
    a = tenon.load_lora(folder).parameters["blocks.0.up.lora_A.weight"]
    assert a.dtype == "f32"
    assert_array_equal(a.detach(), halves[A].astype("f32"))


def test_gradients_are_pefts(folder):
    model, lora = in_peft(), tenon.load_lora(folder)
    model(torch.from_numpy(X)).sum().backward()
    for name, gradient in tenon.grad(tenon.sum(in_tenon(lora)), lora.parameters).items():
        theirs = model.base_model.model.get_parameter(name.replace(".weight", ".default.weight"))
        assert_allclose(gradient, theirs.grad, rtol=1e-4, atol=1e-7)


def test_dropout_takes_only_the_adapters_input():
    lora = tenon.Lora([tenon.LinearLayer("a", 4, 4)], 4, 4, dropout=0.5)
    with tenon.no_grad():
        for parameter in lora.parameters.values():
            parameter[...] = tenon.asarray(np.eye(4, dtype=np.float32))
        x = tenon.ones((50, 4))
        assert set(lora.apply("a", x, x, tenon.Generator(1)).numpy().flat) == {1, 3}
        assert set(lora.apply("a", x, x).numpy().flat) == {2}
        assert lora.apply("a", x.astype("bf16"), x.astype("bf16")).dtype == "bf16"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["head"]}, "modules_to_save"),
        ({"bias": "all"}, "bias"),
        ({"lora_bias": True}, "lora_bias"),
        ({"init_lora_weights": "pissa", "target_modules": ["up"]}, "pissa.*base weights"),
        ({"alpha_pattern": {"(?!x)up": 2}}, r"\(\?!"),
    ],
)
def test_what_is_more_than_lora_is_refused(options, message, tmp_path):
    in_peft(**options).save_pretrained(tmp_path)
    with pytest.raises(tenon.Unsupported, match=message):
        tenon.load_lora(tmp_path)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"peft_type": "IA3"}, tenon.Unsupported, "IA3"),
        ({"next_years_variant": {"on": 1}}, tenon.Unsupported, "next_years_variant"),
        ({"peft_type": None}, tenon.FileError, "peft_type"),
        ({"r": 4}, tenon.FileError, r"the rank 4, but lora_A is \[3, "),
        ({"lora_alpha": "5"}, tenon.FileError, "lora_alpha.*not a number"),
        ({"lora_dropout": 2}, tenon.FileError, "lora_dropout"),
        ({"use_rslora": "yes"}, tenon.FileError, "use_rslora"),
        ({"alpha_pattern": {"up": None}}, tenon.FileError, "alpha of.*no number"),
        ({"alpha_pattern": {"(up": 1}}, tenon.FileError, "no regular expression"),
        ({"rank_pattern": [3]}, tenon.FileError, "rank_pattern.*not a table"),
    ],
)
def test_a_damaged_setting_is_named(changes, error, message, folder):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(error, match=message):
        tenon.load_lora(folder)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({A: None}, tenon.FileError, "lacks.*up.lora_A"),
        ({A: np.ones((3, 5), np.int32)}, tenon.FileError, "not a floating matrix"),
        ({A: np.ones((3, 5, 1, 1))}, tenon.Unsupported, "only linear layers"),
        ({"base_model.model.table.lora_embedding_A": X}, tenon.Unsupported, "lora_embedding_A"),
    ],
)
def test_a_damaged_array_is_named(changes, error, message, folder):
    path = folder / "adapter_model.safetensors"
    arrays = tenon.load_safetensors(path) | changes
    tenon.save_safetensors(path, {name: x for name, x in arrays.items() if x is not None})
    with pytest.raises(error, match=message):
        tenon.load_lora(folder)


def test_a_folder_that_is_not_whole_is_refused(folder):
    weights = folder / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(tenon.FileError, match="cut off"):
        tenon.load_lora(folder)
    weights.rename(folder / "adapter_model.bin")
    with pytest.raises(tenon.Unsupported, match="pickle"):
        tenon.load_lora(folder)
    for text in ("{", "[" * 100_000, "[]"):
        (folder / "adapter_config.json").write_text(text)
        with pytest.raises(tenon.FileError, match="not a valid JSON object"):
            tenon.load_lora(folder)
    shutil.rmtree(folder)
    with pytest.raises(tenon.FileError, match=r"adapter_config\.json"):
        tenon.load_lora(folder)


@pytest.mark.parametrize("blocked", ["adapter_config.json", "adapter_model.safetensors"])
def test_a_failed_save_changes_neither_file(blocked, folder):
    (folder / blocked).unlink()
    (folder / blocked).mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(tenon.FileError, match=blocked):
        tenon.Lora(LAYERS).save(folder)
    assert {path: path.is_file() and path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: tenon.Lora(LAYERS, 0), "rank"),
        (lambda _: tenon.Lora(LAYERS, dropout=1.5), "dropout"),
        (lambda _: tenon.Lora(LAYERS, targets=["up", "own"]), "target 'own'.*blocks.0.up"),
        (lambda _: tenon.Lora(LAYERS, targets="up"), "matches the pattern 'up'"),
        (lambda _: tenon.Lora(LAYERS * 2), "two layers"),
        (lambda _: tenon.Lora([("a", 1, 1)]), "LinearLayer"),
        (lambda lora: lora.require_fit(LAYERS[1:]), "no linear layer 'blocks.0.up'"),
        (lambda lora: lora.delta(tenon.LinearLayer("setup", 4, 5)), "takes 4 to 5"),
        (lambda lora: lora.delta(LAYERS[-1]), "no layer 'head'"),
        (lambda lora: lora.apply("setup", X, X), "'setup'.*takes 4 features"),
        (lambda lora: lora.apply("setup", X[..., :4], X[0, :, :4]), r"y must be \[2, 7, 4\]"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tenon.InvalidArgument, match=message):
        call(tenon.Lora(LAYERS))
