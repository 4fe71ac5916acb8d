"""Random nodes follow their distributions, draw anew in each run, and keep to a seed."""

import multiprocessing

import numpy as np
import pytest
import tenon
from onnx import parser

COUNT = 40000
# The node, and the mean and the deviation of its results.
NODES = {
    "RandomNormal": (f"RandomNormal<shape = [{COUNT}], mean = 3.0, scale = 2.0>()", 3, 2),
    "RandomNormalLike": ("RandomNormalLike<dtype = 11>(x)", 0, 1),
    "RandomUniform": (f"RandomUniform<shape = [2, {COUNT}], dtype = 10>()", 0.5, 12**-0.5),
    "RandomUniformLike": ("RandomUniformLike<low = -1.0, high = 5.0>(x)", 2, 3**0.5),
    "Bernoulli": ("Bernoulli<dtype = 9>(x)", 0.25, 3**0.5 / 4),
    "Multinomial": (f"Multinomial<sample_size = {COUNT}>(logits)", 0.75, 3**0.5 / 4),
    "Dropout": ("Dropout(x, ratio, training)", 0.25, 0.25),
}
OPERATORS = set(NODES)
X = {"x": np.full(COUNT, 0.25, np.float32)}


def load(lines, outputs="y", **options):
    model = parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 22]>
        g (float[n] x) => ({outputs})
        <float[1, 3] logits = {{0, 1.0986123, -1e30}}, float ratio = {{0.5}}, bool training = {{1}},
         int64 three = {{3}}> {{ {lines} }}""")
    return tenon.load(model.SerializeToString(), **options)


@pytest.mark.parametrize("operator", NODES)
def test_distributions(operator):
    node, mean, deviation = NODES[operator]
    compiled, plain = (load(f"y = {node}", seed=7, compile=each) for each in (True, False))
    first, second = (compiled.run(X)["y"].astype(float).ravel() for _ in range(2))
    assert first.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert first.std() == pytest.approx(deviation, rel=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    np.testing.assert_allclose(plain.run(X)["y"].ravel(), first, atol=1e-6)


def series(model, name="y"):
    return [model.run(X)[name].tobytes() for _ in range(2)]


def test_a_seed_decides_the_series_of_runs():
    lines = "y = RandomNormalLike(x)"
    wanted = series(load(lines, seed=1))
    prepared = load(lines, seed=1, threads=1)
    prepared.prepare({"x": [COUNT]})
    assert series(prepared) == wanted == series(prepared.with_seed(1))
    others = (load(lines, seed=2), load(lines), load(lines))
    assert len({*wanted, *(run for model in others for run in series(model))}) == 8


def test_a_node_keeps_to_its_own_seed_unless_the_user_gives_one():
    lines = "y = RandomUniformLike<seed = 5.0>(x)"
    own = series(load(lines))
    assert own == series(load(lines)) and own[0] != own[1]
    assert series(load(lines, seed=1)) not in (own, series(load(lines, seed=2)))


def test_nodes_and_trips_draw_apart_and_a_part_draws_as_the_whole():
    body = "g (i, go) => (more, r) { more = Identity(go) r = RandomNormalLike(x) }"
    lines = f"a = RandomNormalLike(x) b = RandomNormalLike(x) c = Loop<body = {body}>(three, )"
    model = load(lines.replace("three, )", 'three, "")'), "a, b, c", seed=3)
    a, b, c = model.run(X).values()
    assert len({row.tobytes() for row in (a, b, *c)}) == 5
    whole, part = series(model.with_seed(3), "b"), model.with_outputs(["b"])
    assert whole == [b.tobytes(), part.run(X)["b"].tobytes()]


def test_forked_workers_draw_apart():
    model = load("y = RandomNormalLike(x)")
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    for _ in range(2):
        worker = context.Process(target=lambda: results.put(float(model.run(X)["y"][0])))
        worker.start()
        worker.join()
        assert worker.exitcode == 0
    assert results.get() != results.get()


def test_noise_is_compiled_with_the_nodes_around_it_for_every_size():
    model = load("a = Relu(x) b = RandomNormalLike(a) y = Add(a, b)")
    assert model.graphviz({"x": [5]}).count("digraph") == 1
    with tenon.Profiler() as profiler:
        assert model.run(X)["y"].shape == (COUNT,)
    assert "optimise" not in {row.implementation for row in profiler.preparation()}
