"""Indices and methods, against NumPy and PyTorch."""

import contextlib

import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal

SHAPE = (3, 4, 2, 5)


def some_part(random, sizes):
    """An index for the first of these axes, and how many of them it takes."""
    kind, size = random.integers(8), sizes[0]
    if kind == 0:
        return int(random.integers(-size, size)), 1
    if kind == 1:
        return random.integers(-size, size, [(), (2,), (3, 1), (1, 2)][random.integers(4)]), 1
    if kind == 2:
        count = min(random.integers(3), len(sizes))
        return np.asarray(random.random(sizes[:count]) < 0.6), count
    if kind == 3:
        return None, 0
    bounds = [None if random.random() < 0.4 else int(random.integers(-7, 7)) for _ in range(2)]
    return slice(*bounds, [None, 2, -1, -3][random.integers(4)]), 1


def some_indices(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        parts, axis = [], 0
        while axis < len(SHAPE) and len(parts) < 5 and random.random() < 0.85:
            if random.random() < 0.15 and not any(part is ... for part in parts):
                parts.append(...)
                axis += random.integers(len(SHAPE) - axis + 1)
                continue
            part, taken = some_part(random, SHAPE[axis:])
            parts.append(part)
            axis += taken
        yield tuple(parts)


@pytest.mark.parametrize("layout", ["row-major", "channels-last"])
def test_generated_indices_read_and_write_as_in_numpy(layout):
    numbers, valid = np.arange(120.0).reshape(SHAPE), 0
    for index in some_indices(1500):
        x = tenon.array(numbers).to_layout(layout)
        try:
            chosen = numbers[index]
        except IndexError:
            with contextlib.suppress(IndexError):  # No position is looked at if nothing is read.
                assert x[index].size == 0
            continue
        valid += 1
        assert_array_equal(x[index].numpy(), chosen, strict=True, err_msg=str(index))
        expected = numbers.copy()
        for values in (-1 - chosen, 7.5, np.arange(chosen.shape[-1] if chosen.ndim else 1)[None]):
            if np.ndim(values) <= chosen.ndim:
                expected[index] = x[index] = values
                assert_array_equal(x, expected, err_msg=str(index))
    assert valid > 1000


def test_gradients_flow_through_generated_reads_and_writes():
    numbers = np.arange(120).reshape(SHAPE)
    weights = np.random.default_rng(1).standard_normal(SHAPE)
    for index in some_indices(300):
        try:
            chosen = numbers[index]
        except IndexError:
            continue
        x = tenon.array(weights).set_requires_grad()
        counts = np.bincount(np.ravel(chosen), minlength=120).reshape(SHAPE)
        assert_array_equal(tenon.grad(x[index].sum(), x), counts, err_msg=str(index))

        values = tenon.zeros(np.shape(chosen), "f64").set_requires_grad()
        y = x + 0
        y[index] = values
        writers = np.full(SHAPE, -1)
        writers[index] = np.arange(values.size).reshape(values.shape)
        slopes = tenon.grad((y * weights).sum(), [x, values])
        assert_array_equal(slopes[0], np.where(writers < 0, weights, 0))
        expected = np.bincount(writers.ravel() + 1, weights.ravel(), values.size + 1)[1:]
        assert_array_equal(slopes[1].flatten(), expected, err_msg=str(index))


def test_a_loop_fills_an_array_as_in_pytorch():
    def run(library, w):
        rows, state = library.zeros((2, 4, 3)), library.ones((2, 3))
        for step in range(4):
            state = (state @ w).tanh()
            rows[:, step] = state
        rows[rows < 0] = 0
        rows[0, 1:] = rows[0, 1:] + w
        rows[1, 1:] += w
        rows[:, 0] *= 2
        return (rows * rows).sum()

    numbers = np.random.default_rng(0).standard_normal((3, 3), np.float32)
    ours, theirs = (
        tenon.array(numbers).set_requires_grad(),
        torch.tensor(numbers, requires_grad=True),
    )
    (expected,) = torch.autograd.grad(run(torch, theirs), theirs)
    assert_allclose(tenon.grad(run(tenon, ours), ours), expected, rtol=1e-4)


def test_a_write_that_would_lose_a_gradient_is_refused():
    leaf, shared = tenon.ones(3).set_requires_grad(), tenon.zeros(3)
    view = shared[1:]
    for target, words in ((leaf, "only inside NoGrad"), (shared, "other views")):
        with pytest.raises(tenon.Unsupported, match=words):
            target[0] = leaf[1] * 2
    with tenon.no_grad():
        leaf[0] = view[0]
    assert leaf.tolist() == [0, 1, 1] and not shared.any()


def test_an_update_under_no_grad_keeps_a_slice_in_its_graph():
    w, flat = tenon.arange(1, 5).set_requires_grad(), tenon.ones(4)
    part, parameter = w[:2], flat[:2].set_requires_grad()
    with tenon.no_grad():
        part -= 1
        parameter -= 1
    assert tenon.grad((part * part).sum(), w).tolist() == [0, 2, 0, 0]
    assert parameter.requires_grad and flat.tolist() == [0, 0, 1, 1]


def test_scaling_in_place_and_lists_keep_gradients():
    w = tenon.array([1.0, 6]).set_requires_grad()
    y = tenon.zeros(4)
    y[:4] = [w[0], w[1], 2, w[1]]
    y[y > 5] *= 2
    y[2] = y[0] * 10
    y *= 0.5
    assert tenon.grad(y.sum(), w).tolist() == [5.5, 2]
    assert tenon.grad(tenon.arange(9).clip(w[0], w[1]).sum(), w).tolist() == [1.5, 2.5]


def test_a_compiled_function_fills_a_new_array():
    def fill(x):
        y = tenon.zeros_like(x)
        y[:, 0] = x[:, 1]
        y[:] += x
        return x.__array_namespace__().asarray(y)

    compiled = tenon.compile(fill, open_axes={0: (0,)})
    for rows in (4, 1, 0):
        assert compiled(tenon.ones((rows, 2))).tolist() == [[2, 1]] * rows


def test_indices_in_a_compiled_function():
    def edit(x, rows):
        y = x[::-1] * 2
        y[y > 9] = -1
        y[0, 1:] = x[rows[0], :-1]
        y[rows, 0] = 5
        return y

    compiled = tenon.compile(edit, open_axes={0: (0,)})
    for count in (3, 5):
        x, rows = np.arange(count * 4.0).reshape(count, 4), np.array([2, 1])
        assert_array_equal(compiled(x, rows), edit(x, rows))


def test_refused_writes_change_nothing():
    x = tenon.arange(4)
    with pytest.raises(IndexError, match="9"):
        x[[0, 9]] = -1
    with pytest.raises(ValueError, match="broadcast"):
        x[x > 0] = [1, 2]
    with pytest.raises(tenon.InvalidArgument, match="negative step"):
        x[::-1][0] = -1
    assert x.tolist() == [0, 1, 2, 3]
    x[::-1] = x
    x[::-2] += 10
    assert x.tolist() == [3, 12, 1, 10]


@pytest.mark.parametrize(
    "name", ["sum", "mean", "prod", "max", "min", "any", "all", "argmax", "var"]
)
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions_take_numpys_keywords(normal, name, axis, keepdims):
    a = normal(2, 3, 4)
    axis = 1 if name == "argmax" and isinstance(axis, tuple) else axis
    options = {"axis": axis, "keepdims": keepdims} | ({"correction": 0} if name == "var" else {})
    expected = getattr(np, name)(a, **options)
    for result in (getattr(tenon, name)(a, **options), getattr(tenon.array(a), name)(**options)):
        assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)
    # NumPy's own functions still give NumPy's arrays.
    assert type(getattr(np, name)(tenon.array(a), **options)) is type(expected)


def test_methods_and_operators(normal):
    a = normal(2, 1, 3)
    for apply in (
        lambda x: x.flatten(),
        lambda x: x.cumsum(),
        lambda x: x.cumprod(2),
        lambda x: (x > 0).cumsum(-1),
        lambda x: x.squeeze(axis=1).swapaxes(0, 1),
        lambda x: x.mT.clip(0, 1).round(),
        lambda x: x.argsort().repeat(2, axis=0),
        lambda x: x[(x > 0).nonzero()],
        lambda x: +x // 0.3,
        lambda x: 7 // x,
    ):
        assert_allclose(apply(tenon.array(a)).numpy(), apply(a), atol=1e-6, strict=True)
    assert a[1, 0, 2] in tenon.array(a) and 77 not in tenon.array(a)
    assert [4, 5, 6][tenon.array([0, 9]).argmax()] == 5
    with pytest.raises(tenon.InvalidArgument, match="not both"):
        tenon.sum(a, 0, axis=1)
