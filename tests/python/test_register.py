import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose

NUMBERS = itertools.count()


def scale(inputs, outputs, attributes):
    outputs[0] = inputs[0] * attributes["factor"]


def register(**changes):
    name = f"scale_{next(NUMBERS)}"
    definition = {
        "inputs": ["x"],
        "outputs": ["y"],
        "attributes": {"factor": 2.0},
        "infer": lambda inputs, _: inputs,
        "kernel": scale,
        "gradient": lambda _x, _y, arriving, given: [arriving[0] * given["factor"]],
    }
    tenon.register_operator(name, **definition | changes)
    return name


def test_an_operator_is_called_differentiated_and_compiled(normal):
    name, x = register(), normal(2, 17, 3)
    assert tenon.operator_info(name).attributes == {"factor": 2}
    assert_allclose(tenon.call(name, tenon.asarray(x).to_layout("channels-last"))[0], 2 * x)
    total = tenon.ones(x.shape)
    tenon.call(name, x, factor=4, out=total, request="add")
    assert_allclose(total, 4 * x + 1)
    total.requires_grad = True
    assert_allclose(tenon.grad(tenon.sum(tenon.call(name, total, factor=3)[0]), total), 3)

    compiled = tenon.compile(lambda x: tenon.call(name, x + 1)[0] + 1)
    inputs = [normal(size % 5 + 1, 100) for size in range(20)]
    with ThreadPoolExecutor(4) as pool:
        for given, result in zip(inputs, pool.map(compiled, inputs), strict=True):
            assert_allclose(result, 2 * (given + 1) + 1)


def test_a_kernel_may_write_through_numpy_and_keep_its_arrays():
    kept = []

    def sign(inputs, outputs, _):
        kept.append((inputs[0], outputs[0].numpy()))
        np.greater(inputs[0].numpy(), 0, out=kept[-1][1])

    name = register(kernel=sign, infer=lambda inputs, _: [(inputs[0].shape, "bool")])
    assert tenon.call(name, tenon.array([-1.0, 1.0]))[0].tolist() == [False, True]
    tenon.call(name, tenon.array([5.0, -5.0]))
    tenon.release_memory()
    assert [array.tolist() for array in kept[0]] == [[-1, 1], [False, True]]


def test_check_mode_uses_the_reference():
    name = register(kernel=lambda inputs, outputs, _: outputs[0].fill(1), reference=scale)
    with tenon.scope(check=True), pytest.raises(tenon.CheckFailure, match=name):
        tenon.call(name, tenon.ones(3))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"kernel": 1}, tenon.InvalidArgument, "not a function"),
        ({"kernel": lambda *_: {}["key"]}, KeyError, "key"),
        ({"kernel": lambda inputs, *_: inputs}, tenon.InvalidArgument, "return nothing"),
        ({"infer": lambda *_: {}["key"]}, KeyError, "key"),
        ({"infer": lambda *_: None}, tenon.InvalidArgument, "must return a list"),
        ({"infer": lambda inputs, _: inputs[0]}, tenon.InvalidArgument, "pairs"),
        ({"infer": lambda *_: [((4,), "f32")]}, tenon.InvalidArgument, "infer promised"),
        ({"gradient": lambda *_: []}, tenon.Error, "gradient"),
        ({"gradient": lambda *_: [tenon.ones(4)]}, tenon.Error, "gradient"),
        ({"gradient": None}, tenon.Error, "not differentiable"),
    ],
)
def test_a_wrong_definition_raises(changes, error, words):
    x = tenon.ones(3).set_requires_grad()
    with pytest.raises(error, match=words):
        tenon.grad(tenon.sum(tenon.call(register(**changes), x)[0]), x)
