"""All of the package but its operators, each keyword at least once."""

import copy
import operator
import pickle
import tempfile
from pathlib import Path

import numpy as np
import tenon
import tenon.onnx_backend

FILES = Path(__file__).resolve().parent.parent / "files"
SAMPLE = {"x": np.load(FILES / "x.npy")}
SETTINGS = {
    "backend": "native",
    "threads": 1,
    "strict": False,
    "flush_denormals": True,
    "winograd": False,
    "precision": "f32",
}


def near(actual, expected, share=1e-4):
    actual = actual.numpy(writable=False) if isinstance(actual, tenon.NDArray) else actual
    expected = np.asarray(expected, float)
    assert actual.shape == expected.shape, (actual, expected)
    assert np.abs(actual - expected).max() <= share * np.abs(expected).max(), (actual, expected)


def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        assert str(error)
    else:
        raise AssertionError(f"{function} did not raise {kind}")


def errors():
    for kind, builtin in [
        (tenon.InvalidArgument, ValueError),
        (tenon.FileError, OSError),
        (tenon.Unsupported, NotImplementedError),
        (tenon.OutOfMemory, MemoryError),
        (tenon.CheckFailure, RuntimeError),
    ]:
        assert issubclass(kind, tenon.Error) and issubclass(kind, builtin)
    raises(tenon.InvalidArgument, tenon.add, tenon.ones(2), tenon.ones(3))
    raises(tenon.FileError, tenon.load, FILES / "missing.onnx")


def creation():
    for dtype in ("f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool"):
        assert tenon.empty(shape=(2, 1), dtype=dtype).dtype == dtype
    assert tenon.zeros(2, np.int32).tolist() == [0, 0] and tenon.ones((), "f64").item() == 1
    assert tenon.full([1], value=True).tolist() == [1] and tenon.arange(3).tolist() == [0, 1, 2]
    assert tenon.arange(start=1, stop=6, step=2, dtype="i64").tolist() == [1, 3, 5]
    assert [tenon.array(v).dtype for v in (1.5, [1], [True])] == ["f32", "i64", "bool"]
    generator = tenon.Generator(seed=3, draws=1)
    twin = pickle.loads(pickle.dumps(generator))
    assert generator.draw() == twin.draw() and (twin.seed, twin.draws) == (3, 2)
    near(tenon.randn(4, seed=generator), tenon.randn((4,), twin, dtype="f32"))
    assert 0 <= tenon.rand((), 1).item() < 1 and tenon.randint(1, low=4, high=5, seed=1).item() == 4
    assert sorted(tenon.randperm(count=3, seed=1).tolist()) == [0, 1, 2]


def arrays():
    source = np.arange(6, dtype=np.float32).reshape(2, 3)
    x, own = tenon.asarray(source), tenon.array(source, dtype="f64")
    assert (x.shape, x.ndim, x.size, x.nbytes, len(x), x.dtype) == ((2, 3), 2, 6, 24, 2, "f32")
    x[0, 1:] = 9
    x[1].fill(value=2)
    assert source.tolist() == [[0, 9, 9], [2, 2, 2]] and own.tolist()[0] == [0, 1, 2]
    for shared in (x.numpy(), np.asarray(x), np.from_dlpack(x), tenon.from_dlpack(source).numpy()):
        assert np.shares_memory(shared, source)
    assert x.__dlpack_device__() == (1, 0)
    assert x.__dlpack__(stream=None, max_version=(1, 0), dl_device=(1, 0), copy=True) is not None
    assert not x.numpy(writable=False).flags.writeable and x.is_writable and x.is_contiguous
    near(x[None, ..., ::2], source[None, ..., ::2])
    for view in (x.T, x.transpose(), x.transpose(1, 0), x.transpose((1, 0))):
        near(view.contiguous(), source.T)
        assert view.shares_storage(other=x) and not view.is_contiguous
    assert x.reshape(-1).shape == x.reshape((6,)).shape and [row.shape for row in x] == [(3,)] * 2
    image = tenon.ones((1, 2, 2, 2))
    assert (
        image.layout == "row-major" and image.to_layout("channels-last").layout == "channels-last"
    )
    own.copy_from(source=x)
    own.freeze()
    for twin in (own, x.copy(), x.astype("i32"), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        near(twin, source)
    one = tenon.full((), 2.5)
    assert (float(one), int(one), bool(one), f"{one:.2f}") == (2.5, 2, True, "2.50")
    assert repr(x) and x in {x}


def python_operators():
    reals, whole = np.float32([[1.5, 2], [3, 4]]), np.int32([1, 2, 3])
    for values, names in [
        (reals, "add sub mul truediv pow mod"),
        (whole, "and or xor lshift rshift"),
    ]:
        for name in names.split():
            apply, x = getattr(operator, f"__{name}__"), tenon.array(values)
            near(apply(3, x), apply(3, values))
            near(apply(x, x), apply(values, values))
            assert getattr(operator, f"i{name}")(x, 2).shares_storage(x)
            near(x, apply(values, 2))
    x = tenon.array(reals)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        assert getattr(operator, name)(x, 2).tolist() == getattr(operator, name)(reals, 2).tolist()
    near(abs(-x) @ reals + reals @ x, 2 * reals @ reals)
    near(~tenon.array(whole), ~whole)


def requests():
    x, y = tenon.array([-1.0, 2]), np.ones(2, np.float32)
    tenon.relu(x, out=y, request="add")
    tenon.call("relu", x, out=y, request="skip")
    tenon.relu(x, request="in_place")
    assert (y.tolist(), x.tolist()) == ([1, 3], [0, 2])
    values, indices = tenon.top_k(x, 2, out=(y, None), request=("write", "write"))
    assert y.tolist() == values.tolist() == [2, 0] and indices.tolist() == [1, 0]


def own_operator():
    def kernel(inputs, outputs, attributes):
        outputs[0] = inputs[0].numpy() * np.float32(attributes["by"])

    tenon.register_operator(
        "released_times",
        inputs=["x"],
        outputs=["y"],
        attributes={"by": 2.0},
        kernel=kernel,
        infer=lambda specs, _: [tenon.ArraySpec(specs[0].shape, specs[0].dtype)],
        reference=kernel,
        gradient=lambda inputs, outputs, dy, attributes: [dy[0] * attributes["by"]],
    )
    w = tenon.ones(2).set_requires_grad(required=True)
    (y,) = tenon.call("released_times", w, by=3)
    assert y.tolist() == tenon.grad(tenon.sum(y), w).tolist() == [3, 3]
    assert "native" in tenon.operator_info("released_times").backends


def training(scratch):
    w, total = tenon.array([1.0, 2]).set_requires_grad(), tenon.ones(2)
    y = w * w
    tenon.grad(y, [w], output_gradient=tenon.ones(2), keep_graph=True, accumulate_into=[total])
    gradients = tenon.grad(tenon.sum(y) * 1.5, {"w": w})
    assert total.tolist() == [3, 5] and y.requires_grad and not y.detach().requires_grad
    tenon.clip_grad_value(gradients, limit=4)
    assert abs(tenon.clip_grad_norm(gradients, max_norm=1) - 5) < 1e-5
    with tenon.no_grad():
        assert not (w * w).requires_grad

    for name, kind, options in [
        ("sgd", tenon.Sgd, {"momentum": 0.9, "weight_decay": 0, "nesterov": False}),
        (
            "adamw",
            tenon.AdamW,
            {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8, "weight_decay": 0.01},
        ),
    ]:
        generator, optimizer = tenon.Generator(), kind({"w": tenon.zeros((2, 3))}, 1, **options)
        state = {**optimizer.parameters, "seen": tenon.zeros(3, "bool")}
        parts = {"model": state, "optimizers": [optimizer], "generators": [generator]}
        assert tenon.load_checkpoint(FILES / f"{name}.safetensors", **parts) == {"epoch": "2"}
        assert isinstance(optimizer, tenon.Optimizer) and optimizer.learning_rate == 0.1
        optimizer.step(gradients={"w": tenon.randn((2, 3), generator)})
        near(state["w"], np.load(FILES / f"{name}_next.npy"))
        optimizer.learning_rate = 0.5
        assert optimizer.steps == 3 and optimizer.state["learning_rate"].item() == 0.5
        tenon.save_checkpoint(scratch / name, **parts, metadata={"epoch": "3"})
        assert tenon.load_checkpoint(str(scratch / name), state) == {"epoch": "3"}


def files(scratch):
    arrays, metadata = {"z": np.ones(3, bool), "x": SAMPLE["x"]}, {}
    tenon.save_safetensors(scratch / "both", arrays=arrays, metadata={"key": "value"})
    loaded = tenon.load_safetensors(scratch / "both", metadata=metadata)
    assert list(loaded) == ["z", "x"] and metadata == {"key": "value"}
    tenon.save_npy(path=scratch / "x.npy", array=loaded["x"])
    near(tenon.load_npy(scratch / "x.npy"), np.load(scratch / "x.npy"), 0)


def compiling():
    def function(x, axis):
        assert tenon.is_traced(x)
        with tenon.named("kept"):
            return -x, tenon.sum(x, axes=int(axis))

    x, y = np.float32([[1, 2], [3, 4]]), np.zeros(2, np.float32)
    compiled = tenon.compile(
        function,
        **SETTINGS,
        check=False,
        log="warnings",
        exact_nan=True,
        fuse=False,
        max_programs=1,
        static_inputs=[1],
        keep_f32=["kept"],
    )
    assert isinstance(compiled, tenon.Compiled) and isinstance(compiled(x, 0), tuple)
    compiled(x, 1, out=[None, y])
    info = compiled.prepare(x, 1)
    assert y.tolist() == [3, 7] and compiled.programs == 1 and "digraph" in compiled.graphviz(x, 1)
    assert info.outputs == [((2, 2), "f32"), ((2,), "f32")] and info.steps > 0
    near(tenon.compile(tenon.negative)(x), -x)


def settings():
    before, lines = tenon.current_settings(), []
    tenon.set_log_handler(lines.append)
    tenon.set_backend("reference"), tenon.set_num_threads(1), tenon.set_log("dispatch")
    tenon.set_check(True), tenon.set_strict(True)
    tenon.relu(1.0)
    now = tenon.current_settings()
    assert (now.backend, tenon.num_threads(), now.check, now.strict) == ("reference", 1, True, True)
    assert "relu" in lines[0] and tenon.system_info().threads == 1
    tenon.configure(**{key: getattr(before, key) for key in [*SETTINGS, "check", "log"]})
    tenon.set_log_handler(None)
    with tenon.scope(**SETTINGS, check=True, log="warnings"):
        assert all(getattr(tenon.current_settings(), key) == SETTINGS[key] for key in SETTINGS)

    limits = tenon.cache_limits()
    tenon.set_cache_bytes(1 << 20)
    assert tenon.cache_limits().bytes == 1 << 20
    tenon.set_cache_limits(bytes=limits.bytes, entries=99, onednn_entries=limits.onednn_entries)
    tenon.clear_cache(), tenon.release_memory()
    assert (tenon.cache_limits().entries, tenon.cache_stats().entries) == (99, 0)
    assert tenon.memory_stats().allocations > 0


def observers():
    seen = []
    with tenon.Profiler() as profiler, tenon.named("name", tag="tag"):
        with tenon.Monitor(callback=lambda call, inputs, outputs: seen.append([*inputs, *outputs])):
            tenon.softmax([1.0, 2])
    call, (row,) = tenon.last_call(), profiler.rows()
    assert (call.op, call.name, call.tag, seen) == ("softmax", "name", "tag", [["x", "y"]])
    assert row.calls == len(profiler.calls()) == 1 and "softmax" in profiler.table()
    profiler.clear()
    assert not profiler.calls() and "softmax" in str(call)


def models(scratch):
    path, expected = FILES / "f32.onnx", np.load(FILES / "f32_y.npy")
    model = tenon.load(
        path.read_bytes(),
        **SETTINGS,
        exact_nan=True,
        max_programs=2,
        compile=True,
        fuse=False,
        data_folder=FILES,
        keep_f32=["first"],
    )
    model.prepare(shapes={"x": (4, 3, 8, 8)})
    y = np.zeros_like(expected)
    model.run(inputs=SAMPLE, outputs={"y": y})
    for result in (y, model.run(SAMPLE)["y"], model.run_arrays(SAMPLE)["y"]):
        near(result, expected)
    assert isinstance(model.run(SAMPLE)["y"], np.ndarray) and isinstance(model, tenon.Model)
    assert "digraph" in model.graphviz({"x": (1, 3, 8, 8)}) and model.info == tenon.inspect(path)
    assert (model.inputs[0].shape, model.outputs[0].type) == (("batch", 3, 8, 8), "f32[batch, 5]")

    backend = tenon.onnx_backend
    assert backend.supports_device("CPU") and backend.is_compatible(path, device="CPU", other=1)
    near(backend.prepare(path, threads=1).run([SAMPLE["x"]])["y"], expected)
    near(backend.run_model(str(path), SAMPLE, "CPU")[0], expected)

    near(tenon.load(FILES / "int8.onnx").run(SAMPLE)["y"], np.load(FILES / "int8_y.npy"), 0.01)
    for calibration in ("min_max", "percentile", "entropy"):
        counts = []
        summary = tenon.quantize(
            path,
            scratch / "int8.onnx",
            iter([SAMPLE]),
            calibration=calibration,
            percentile=99.99,
            keep_f32=["first"],
            progress=lambda done, total: counts.append(done == total),
        )
        assert summary.kept == 1 and counts[-1]
        near(tenon.load(scratch / "int8.onnx").run(SAMPLE)["y"], expected, 0.05)


def tuning(scratch):
    with tenon.Tuner(seconds_per_call=0, min_speedup=1):
        tenon.load(FILES / "f32.onnx").run(SAMPLE)
    choices, lines = tenon.tuning_choices(), []
    tenon.save_tuning(scratch / "tuning.json")
    tenon.clear_tuning()
    assert tenon.load_tuning(scratch / "tuning.json") and tenon.tuning_choices() == choices != []
    tenon.clear_tuning()
    tenon.set_log_handler(lines.append)
    is_taken = tenon.load_tuning(FILES / "tuning.json")
    tenon.set_log_handler(None)
    assert tenon.system_info().version == "0.1.0" if is_taken else "warning" in lines[0]


for part in (
    errors,
    creation,
    arrays,
    python_operators,
    requests,
    own_operator,
    compiling,
    settings,
    observers,
):
    part()
with tempfile.TemporaryDirectory() as folder:
    for part in (training, files, models, tuning):
        part(Path(folder))
print("the package does what it did")
