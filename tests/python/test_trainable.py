"""Imported models train as the PyTorch modules that they were exported from."""

import warnings

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import tenon
import torch
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 32)
        self.norm, self.last_norm = nn.LayerNorm(32), nn.LayerNorm(32)
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)
        self.mlp = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))
        self.head = nn.Linear(32, 5)

    def forward(self, tokens):
        x = self.table(tokens)
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (part.reshape(*tokens.shape, 4, 8).transpose(1, 2) for part in parts)
        mixed = (q @ k.transpose(2, 3) / 8**0.5).softmax(-1) @ v
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return self.head(self.last_norm(x + self.mlp(x)).mean(1))


class Recurrent(nn.Module):
    def __init__(self, cell=nn.GRU):
        super().__init__()
        self.cell, self.head = cell(6, 9, bidirectional=True), nn.Linear(18, 5)

    def forward(self, x):
        return self.head(self.cell(x.transpose(0, 1))[0][-1])


def convolutional(dropout=0.0):
    blocks = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    blocks += [nn.Conv2d(8, 8, 3, groups=2, bias=False), nn.BatchNorm2d(8), nn.Hardswish()]
    return nn.Sequential(
        *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout), nn.Linear(8, 5)
    )


NETWORKS = {
    "encoder": (Encoder, lambda count: torch.randint(20, (count, 7))),
    "recurrent": (Recurrent, lambda count: torch.randn(count, 4, 6)),
    "stepwise": (lambda: Recurrent(nn.RNN), lambda count: torch.randn(count, 4, 6)),
    "convolutional": (convolutional, lambda count: torch.randn(count, 3, 10, 10)),
}


def export(name, folder, training=False, fold=False, **arguments):
    make, example = NETWORKS[name]
    torch.manual_seed(0)
    module = make(**arguments).train(training)
    path = folder / f"{name}.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example(2),),
            path,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}},
            dynamo=False,
            do_constant_folding=fold,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
    return module, path, example


def loss_of(model, x, **options):
    return tenon.mean(tenon.square(model.forward({"x": x}, **options)["y"] - 1))


def assert_close(actual, expected, share=1e-4):
    expected = expected.detach().numpy() if torch.is_tensor(expected) else np.asarray(expected)
    error = np.linalg.norm(np.array(actual) - expected)
    assert error <= share * max(np.linalg.norm(expected), 1e-2)


def assert_saved_file_agrees(model, path, x, **options):
    model.save(path, **options)
    onnx.checker.check_model(path)
    expected = onnxruntime.InferenceSession(path).run(None, {"x": x})[0]
    assert_close(model.forward({"x": x})["y"], expected, 1e-5)
    return expected


def parsed(body, opset=18):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> net {body}'
    return onnx.parser.parse_model(text).SerializeToString()


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("options", [{}, {"compile": False}, {"fuse": False}, {"recompute": True}])
def test_gradients_are_those_of_pytorch(name, options, tmp_path):
    module, path, example = export(name, tmp_path)
    model = tenon.load_trainable(path, **options)
    expected = dict(module.named_parameters())
    assert set(model.parameters) == set(expected)
    for count in (3, 1, 3):
        x = example(count)
        inputs = model.parameters
        given = tenon.array(x.numpy())
        if x.is_floating_point():
            inputs["x"], expected["x"] = given.set_requires_grad(), x.requires_grad_()
        gradients = tenon.grad(loss_of(model, given), inputs)
        loss = (module(x) - 1).square().mean()
        for key, wanted in zip(
            expected, torch.autograd.grad(loss, [*expected.values()]), strict=True
        ):
            assert_close(gradients[key], wanted)


@pytest.mark.parametrize("exported_for_training", [False, True])
@pytest.mark.parametrize("compiles_step", [False, True])
def test_training_follows_pytorch_and_the_saved_file_too(
    exported_for_training, compiles_step, tmp_path
):
    module, path, example = export("convolutional", tmp_path, exported_for_training)
    model = tenon.load_trainable(path)
    for key, statistic in model.statistics.items():
        module.get_buffer(key).copy_(torch.tensor(np.array(statistic)))
    ours = tenon.Sgd(model.parameters, 0.1, momentum=0.9)
    theirs = torch.optim.SGD(module.parameters(), 0.1, momentum=0.9)

    def step(x):
        loss = loss_of(model, x, training=True)
        gradients = tenon.grad(loss, model.parameters)
        tenon.clip_grad_norm(gradients, 0.5)
        ours.step(gradients)
        return loss

    step = tenon.compile(step) if compiles_step else step
    for _ in range(4):
        x = example(6)
        theirs.zero_grad()
        loss = (module.train()(x) - 1).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 0.5)
        theirs.step()
        assert_close(step(x.numpy()), loss)
    assert len(model.statistics) == 4
    for key, array in model.state.items():
        assert_close(array, module.state_dict()[key], 1e-3)
    x = example(3)
    assert_close(assert_saved_file_agrees(model, path, x.numpy()), module.eval()(x), 1e-3)
    assert set(tenon.load_trainable(path).state) == set(model.state)


def test_dropout_draws_from_the_models_generator(tmp_path):
    _, path, example = export("convolutional", tmp_path, True, dropout=0.5)
    x = example(16).numpy()

    def losses(model, wrap=lambda function: function):
        run = wrap(lambda x: loss_of(model, x, training=True))
        return [run(x).item() for _ in range(3)]

    model = tenon.load_trainable(path, seed=3)
    first = losses(model)
    assert len(set(first)) == 3 and model.generator.draws == 3
    assert loss_of(model, x).item() == loss_of(model, x).item()
    assert losses(tenon.load_trainable(path, seed=3), tenon.compile) == pytest.approx(first)
    assert losses(tenon.load_trainable(path, seed=3, frozen="*"), tenon.compile) == pytest.approx(
        first
    )
    assert losses(tenon.load_trainable(path, seed=4)) != pytest.approx(first)

    tenon.save_checkpoint(tmp_path / "run", model.state, generators=[model.generator])
    resumed = tenon.load_trainable(path)
    tenon.load_checkpoint(tmp_path / "run", resumed.state, generators=[resumed.generator])
    assert losses(resumed) == losses(model)
    assert_saved_file_agrees(model, path, x)


def test_frozen_weights_cost_no_gradient(tmp_path):
    _, path, example = export("encoder", tmp_path)
    model, x = tenon.load_trainable(path), example(3).numpy()

    def walk():
        tenon.grad(loss_of(model, x), model.parameters)
        loss = loss_of(model, x)
        with tenon.Profiler() as profiler:
            gradients = tenon.grad(loss, model.parameters)
        return gradients, len(profiler.calls())

    everything, all_calls = walk()
    model.freeze("*")
    model.unfreeze(["head.*", "last_norm.bias"])
    some, calls = walk()
    assert set(some) == {"head.weight", "head.bias", "last_norm.bias"}
    assert calls < all_calls / 3
    for key, gradient in some.items():
        assert_close(gradient, everything[key])
    assert set(model.weights) == set(model.state) == set(everything)
    with pytest.raises(tenon.InvalidArgument, match="no weight of the model has a name like 'haed"):
        model.freeze(["head.bias", "haed.*"])
    assert set(model.parameters) == set(some)


def test_a_compiled_function_follows_changes_to_the_model():
    body = "(float[1, 2] x) => (float[1, n] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }"
    model = tenon.load_trainable(parsed(body), frozen="w")
    run = tenon.compile(lambda x: model.forward({"x": x})["y"])
    assert run([[3.0, 4.0]]).tolist() == [[11]] and model.state == {}
    model.unfreeze("w")
    assert tenon.grad(run([[3.0, 4.0]]), model.parameters)["w"].tolist() == [[3], [4]]
    model.replace("w", tenon.eye(2))
    assert run([[3.0, 4.0]]).tolist() == [[3, 4]]
    model.set_adapter(tenon.Lora(model.linear_layers, 1))
    assert any(
        np.any(np.array(x)) for x in tenon.grad(run([[3.0, 4.0]]).sum(), model.parameters).values()
    )


def test_statistics_behind_a_cast_are_no_parameters():
    model = tenon.load_trainable(
        parsed("""(float[2, 1] x) => (float[2, 1] y) <float[1] a = {1}, double[1] stored = {1}> {
          mean = Cast<to = 1>(stored)
          [norm] y = BatchNormalization(x, a, a, mean, mean)
        }""")
    )
    assert (list(model.parameters), list(model.statistics)) == (["a"], ["stored"])
    with pytest.raises(tenon.Unsupported, match=r"'norm' .* has no training mode"):
        model.forward({"x": [[1], [2]]}, training=True)


def test_a_head_is_replaced_or_left_off(tmp_path):
    _, path, example = export("convolutional", tmp_path)
    model, x = tenon.load_trainable(path), example(3).numpy()
    inner = onnx.load(path).graph.node[-1].input[0]
    features = model.with_outputs([inner])
    model.replace("10.weight", np.eye(2, 8, dtype=np.float32))
    model.replace("10.bias", tenon.zeros(2))
    found = features.forward({"x": x})[inner]
    assert_close(assert_saved_file_agrees(model, path, x), found[:, :2])
    assert np.any(np.array(tenon.grad(tenon.sum(found), model.parameters)["0.weight"]))
    with pytest.raises(tenon.InvalidArgument, match=r"is f32\[2\], so i64\[2\] cannot"):
        model.replace("10.bias", tenon.zeros(2, "i64"))


@pytest.mark.parametrize("fold", [False, True])
def test_an_adapter_is_pefts(fold, tmp_path):
    import peft

    module, path, example = export("encoder", tmp_path, fold=fold)
    config = peft.LoraConfig(r=4, target_modules=["qkv", "mlp.2"], init_lora_weights=False)
    adapted = peft.get_peft_model(module, config)
    adapted.save_pretrained(tmp_path / "adapter")
    model = tenon.load_trainable(path)
    layers = [(layer.name, layer.is_head) for layer in model.linear_layers]
    assert layers == [(name, name == "head") for name in ("qkv", "out", "mlp.0", "mlp.2", "head")]
    model.set_adapter(tmp_path / "adapter")

    x = example(3)
    (adapted(x) - 1).square().mean().backward()
    gradients = tenon.grad(loss_of(model, x.numpy()), model.parameters)
    assert len(gradients) == 4
    for key, gradient in gradients.items():
        assert_close(gradient, module.get_parameter(key.replace(".weight", ".default.weight")).grad)
    assert_close(assert_saved_file_agrees(model, tmp_path / "beside.onnx", x.numpy()), adapted(x))
    model.merge_adapter()
    assert model.adapter is None
    assert_close(assert_saved_file_agrees(model, tmp_path / "merged.onnx", x.numpy()), adapted(x))
    assert (tmp_path / "merged.onnx").stat().st_size < (tmp_path / "beside.onnx").stat().st_size


def test_an_adapter_trains_on_a_base_in_blocks(tmp_path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    _, path, example = export("encoder", tmp_path, fold=True)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=16)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    model, x = tenon.load_trainable(path), example(8).numpy()
    assert model.info.operators["com.microsoft.MatMulNBits"] == 4
    assert not any("scale" in key for key in model.parameters)
    model.set_adapter(tenon.Lora(model.linear_layers, 4, dropout=0.1))
    assert model.adapter.layers == ["qkv", "out", "mlp.0", "mlp.2"]
    optimizer, before = tenon.AdamW(model.parameters, 0.01), loss_of(model, x).item()
    for _ in range(20):
        optimizer.step(tenon.grad(loss_of(model, x, training=True), model.parameters))
    assert loss_of(model, x).item() < before / 4
    with pytest.raises(tenon.Unsupported, match="is quantised"):
        model.merge_adapter()
    assert_saved_file_agrees(model, path, x)


def test_what_is_no_weight_is_not_trained():
    model = tenon.load_trainable(
        parsed("""(float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y)
        <float[4] factors = {1, 1, 2, 2}, float half = {0.5}, float[1] one = {1}> {
          same = Identity(one)
          n = BatchNormalization(x, one, same, one, one)
          r = Resize(n, , factors)
          y = Mul(r, half)
        }""")
    )
    assert set(model.parameters) == {"one", "same"} and len(model.statistics) == 2
    model.unfreeze("half")
    x = np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2)
    gradients = tenon.grad(tenon.sum(model.forward({"x": x}, training=True)["y"]), model.parameters)
    assert [gradients[key].item() for key in ("same", "half")] == pytest.approx([8, 16])
    assert sorted(x.item() for x in model.statistics.values()) == pytest.approx([1.05, 1 + 0.2 / 3])


def test_the_notes_of_the_newer_exporter_tell_parameters_from_buffers(tmp_path):
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.inner = nn.Conv1d(2, 2, 1, bias=False), nn.Linear(4, 4)
            self.gamma = nn.Parameter(torch.arange(8.0).reshape(2, 4))
            self.register_buffer("mask", torch.tensor([1.0, 0, 1, 0]))

        def forward(self, x):
            return self.inner(self.conv(x) * self.mask + torch.arange(4.0).cos()) * self.gamma.exp()

    for optimize in (False, True):
        path = tmp_path / f"{optimize}.onnx"
        torch.onnx.export(Masked().eval(), (torch.ones(3, 2, 4),), path, optimize=optimize)
        model = tenon.load_trainable(path)
        assert sorted(x.shape for x in model.parameters.values()) == [
            (2, 2, 1),
            (2, 4),
            (4,),
            (4, 4),
        ]
        assert "mask" in model.weights and [layer.name for layer in model.linear_layers] == [
            "inner"
        ]


def test_gradients_pass_loops_and_shapes_that_follow_data():
    model = tenon.load_trainable(
        parsed("""(float[3] x, int64 count) => (float y)
        <float[3] w = {1, 2, 3}, float zero = {0}> {
          power = Loop(count, , x) <body = again (int64 i, bool go, float[3] p)
                                           => (bool on, float[3] q) {
            on = Identity(go)
            q = Mul(p, w)
          }>
          is_positive = Greater(power, zero)
          positive = Compress(power, is_positive)
          y = ReduceSum<keepdims = 0>(positive)
        }""")
    )
    for _ in range(2):
        y = model.forward({"x": [1, -1, 2], "count": 3})["y"]
        assert tenon.grad(y, model.parameters)["w"].tolist() == [3, 0, 54]


def test_a_node_without_a_gradient_is_named_only_if_one_must_pass():
    model = tenon.load_trainable(
        parsed("""(float[2] x) => (float[2] y)
        <float[2] a = {1, 2}, float[2] b = {3, 4}, float s = {0.5}> {
          p = Mul(x, a)
          [rounding] q = QuantizeLinear(p, s)
          r = DequantizeLinear(q, s)
          y = Mul(r, b)
        }""")
    )
    with pytest.raises(
        tenon.Unsupported, match=r"'rounding' \(QuantizeLinear\).* 'a' comes before"
    ):
        model.forward({"x": [1, 1]})
    with tenon.no_grad():
        assert model.forward({"x": [1, 1]})["y"].tolist() == [3, 8]
    model.freeze("a")
    assert tenon.grad(tenon.sum(model.forward({"x": [1, 1]})["y"]), model.parameters)[
        "b"
    ].tolist() == [1, 2]


def test_saving_replaces_whole_files_or_none(tmp_path):
    _, path, example = export("encoder", tmp_path)
    x = example(2).numpy()
    for turn in "121":
        model = tenon.load_trainable(path, frozen="mlp.*")
        with tenon.no_grad():
            model.parameters["table.weight"] *= 1.5
        before = model.forward({"x": x})["y"]
        assert_close(assert_saved_file_agrees(model, path, x, external_data=True), before)
        assert {file.name for file in tmp_path.iterdir()} == {path.name, f"{path.name}.{turn}.data"}
    best = path.rename(tmp_path / "best.onnx")
    model.replace("head.bias", tenon.ones(5))
    model.replace("table.weight", tenon.ones((20, 32)))
    model.save(path, external_data=True)
    model.save(path)
    assert_close(tenon.load(best).run({"x": x})["y"], before)
    assert {file.name for file in tmp_path.iterdir()} == {
        best.name,
        path.name,
        f"{path.name}.1.data",
    }
    with pytest.raises(tenon.FileError, match="nowhere"):
        model.save(tmp_path / "nowhere" / "model.onnx")
    with pytest.raises(tenon.FileError, match="cannot load the model in memory"):
        tenon.load_trainable(path.read_bytes()[:100])


def test_a_listener_gets_each_gradient_under_its_key():
    weights = {key: tenon.ones(2).set_requires_grad() for key in "ab"}
    told = []
    loss = tenon.sum(tenon.exp(weights["a"] * 0) * weights["b"] * 3)
    tenon.grad(loss, weights, on_gradient=lambda key, x: told.append((key, x.tolist())))
    assert told == [("b", [3, 3]), ("a", [0, 0])]
