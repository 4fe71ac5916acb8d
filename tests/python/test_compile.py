import gc
import weakref

import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose


def test_a_function_is_traced_once_per_shape_and_fused(normal):
    weight, traces = tenon.randn((8, 8, 3, 3), 1), []

    def block(x):
        traces.append(tenon.is_traced(x))
        return tenon.relu(tenon.conv(x, weight, padding=1) + x)

    compiled = tenon.compile(block)
    inputs = [normal(batch, 8, 6, 6) for batch in (1, 2, 1)]
    results = [compiled(x) for x in inputs]
    assert (traces, compiled.programs, compiled.__name__) == ([True, True], 2, "block")
    for x, result in zip(inputs, results, strict=True):
        assert_allclose(result, block(tenon.asarray(x)), atol=1e-4)
    info = compiled.prepare(inputs[1])
    assert info.outputs == [((2, 8, 6, 6), "f32")]
    assert info.steps < tenon.compile(block, fuse=False).prepare(inputs[1]).steps
    assert "digraph" in compiled.graphviz(inputs[0])


def test_results_keep_their_form_and_can_be_written_in_place():
    x, into = tenon.array([3.0, 1.0]), np.zeros(2, np.float32)
    result = tenon.compile(lambda a, b: (a + b, a * b))(x, x, out=[None, into])
    assert isinstance(result, tuple) and result[0].tolist() == [6, 2] and into.tolist() == [9, 1]
    assert tenon.compile(lambda a: tenon.top_k(a, 1))(x).indices.tolist() == [0]


def test_static_inputs_can_be_read():
    head = tenon.compile(lambda x, count: x[: count.item()] + 1, static_inputs=[1])
    assert [head(tenon.arange(4), count).tolist() for count in (1, 2)] == [[1], [1, 2]]


@pytest.mark.parametrize("hold", [np.asarray, tenon.asarray])
def test_a_write_to_a_captured_numpy_array_is_seen(hold):
    weight = np.ones((16, 16), np.float32)
    held = hold(weight)
    compiled = tenon.compile(lambda x: tenon.linear(x, held))
    for value in (1, 2):
        weight[:] = value
        assert_allclose(compiled(tenon.ones((4, 16))), np.full((4, 16), 16 * value))


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: {}["key"], KeyError, "key"),
        (lambda x: x.numpy(), tenon.Unsupported, "traced"),
        (lambda x: 1, tenon.InvalidArgument, "must return an NDArray"),
    ],
)
def test_errors_of_the_function_reach_its_caller(function, error, words):
    compiled = tenon.compile(function)
    for _ in range(2):
        with pytest.raises(error, match=words):
            compiled(tenon.ones(2))


def test_an_object_that_compiles_its_own_method_is_collected():
    class Network:
        def __init__(self):
            self.run = tenon.compile(self.forward)

        def forward(self, x):
            return x + 1

    network = Network()
    assert network.run(1.0).item() == 2
    network = weakref.ref(network)
    gc.collect()
    assert network() is None


def test_results_that_require_gradients_can_be_used_as_those_that_do_not():
    w = tenon.ones(2).set_requires_grad()
    twice = tenon.compile(lambda x: x * w * 2)
    x, rows = tenon.ones(2), tenon.zeros((3, 2))
    first = rows[0]
    rows[1] = twice(x)
    first.copy_from(twice(x))
    rows[2] += twice(x)
    first += twice(x)
    assert rows.tolist() == [[4, 4], [2, 2], [2, 2]]
    y = tenon.relu(twice(x))
    for values in (y.numpy(), np.asarray(y)):
        values[0] += 1
    assert (y + 1).tolist() == [5, 3]
    for spoilt in (rows, y):
        with pytest.raises(tenon.InvalidArgument, match="passes no gradient"):
            tenon.grad(tenon.sum(spoilt * w), w)
    assert tenon.grad(tenon.sum(twice(x)), w).tolist() == [2, 2]


def test_a_step_need_return_nothing():
    weights = {"w": tenon.ones(2)}
    optimizer = tenon.Sgd(weights, 0.25)
    step = tenon.compile(lambda x: optimizer.step(tenon.grad(tenon.sum(x * weights["w"]), weights)))
    assert [step([1.0, 2.0]), step([1.0, 2.0])] == [None, None]
    assert weights["w"].tolist() == [0.5, 0]
