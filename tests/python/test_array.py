import copy
import operator
import pickle

import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal


def test_an_array_describes_itself():
    x = tenon.zeros((2, 3, 4, 5), np.int32)
    assert (x.shape, x.dtype, x.ndim, x.size, x.nbytes) == ((2, 3, 4, 5), "i32", 4, 120, 480)
    assert (x.layout, x.is_contiguous, x.is_writable, len(x)) == ("row-major", True, True, 2)
    moved = x.to_layout("channels-last")
    assert (moved.layout, moved.is_contiguous) == ("channels-last", False)
    assert moved.contiguous().layout == "row-major"
    assert "i32" in repr(x) and "[2, 3, 4, 5]" in repr(x)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1.5, None, "f32"),
        ([[1, 2], [3, 4]], None, "i64"),
        ([True, False], None, "bool"),
        ([], None, "f32"),
        (np.float64(0.1), None, "f64"),
        ([0.1], "f64", "f64"),
        ([2**62 + 1], "i64", "i64"),
        ([1, 2], "bf16", "bf16"),
        (np.arange(3), np.float16, "f16"),
    ],
)
def test_values_keep_their_precision(value, dtype, expected):
    x = tenon.array(value, dtype)
    assert (x.dtype, x.tolist()) == (expected, np.asarray(value).tolist())


def test_creation():
    assert tenon.arange(3).tolist() == [0, 1, 2]
    assert tenon.arange(5, 0, -2, "i32").tolist() == [5, 3, 1]
    for bounds in ((2**63 - 1, 2**63 + 2, 1), (2**64 - 1, 0, -(2**62)), (2, -1, -1)):
        assert tenon.arange(*bounds, "u64").tolist() == list(range(*bounds))
    assert tenon.full(2, 2**62 + 1, "i64").tolist() == [2**62 + 1] * 2
    assert tenon.ones(()).item() == 1
    assert tenon.empty((0, 3)).numpy().shape == (0, 3)


def test_random_arrays_follow_from_the_seed_and_the_draws():
    generator = tenon.Generator(5)
    first = tenon.randn(100, generator)
    saved = pickle.loads(pickle.dumps(generator))
    second = tenon.randn(100, generator)
    assert first.tolist() == tenon.randn(100, seed=5).tolist() != second.tolist()
    assert second.tolist() == tenon.randn(100, saved).tolist()
    assert generator.draws == 2
    assert sorted(tenon.randperm(9, 1).tolist()) == list(range(9))
    assert set(tenon.randint(200, -1, 2, 1).tolist()) == {-1, 0, 1}
    assert 0.4 < tenon.rand(1000, 1).numpy().mean() < 0.6


S = np.s_
INDICES = [1, -1, S[1:], S[::2], S[..., 2], S[:, None, 1:9], S[1, 2, 3], S[None, ..., -2::3], S[()]]


@pytest.mark.parametrize("layout", ["row-major", "channels-last"])
@pytest.mark.parametrize("index", [*INDICES, S[2:1], S[np.int64(0), :: 2**70]], ids=str)
def test_indexing_gives_the_views_that_numpy_does(normal, index, layout):
    expected = normal(3, 4, 5)
    x = tenon.array(expected).to_layout(layout)
    view = x[index]
    assert (view.shape, view.tolist()) == (expected[index].shape, expected[index].tolist())
    view += 1
    x[index] *= 2
    expected[index] = (expected[index] + 1) * 2
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "index",
    [3, -4, S[0, 0, 0], S[..., ...], S[::0], [3], [0.5], 0.5, "a", np.ones(2, bool)],
    ids=str,
)
def test_other_indices_are_refused(index):
    with pytest.raises(IndexError) as caught:
        tenon.zeros((3, 4))[index]
    assert isinstance(caught.value, tenon.Error)


FLOAT_OPERATORS = ["add", "sub", "mul", "truediv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"]
INTEGER_OPERATORS = ["and_", "or_", "xor", "lshift", "rshift"]


@pytest.mark.parametrize("name", FLOAT_OPERATORS + INTEGER_OPERATORS)
def test_operators_mix_with_numbers_and_numpy_on_either_side(name):
    apply = getattr(operator, name)
    a = np.array([[1, 2, 3], [4, 5, 6]], np.float32 if name in FLOAT_OPERATORS else np.int32)
    x = tenon.array(a)
    for other in (2, a[0, 1], a[0], x[0]):
        plain = other.numpy() if isinstance(other, tenon.NDArray) else other
        for result, expected in (
            (apply(x, other), apply(a, plain)),
            (apply(other, x), apply(plain, a)),
        ):
            assert isinstance(result, tenon.NDArray)
            assert_allclose(result.numpy(), expected, rtol=1e-6, strict=True)
    if in_place := getattr(operator, "i" + name.rstrip("_"), None):
        alias = x[:]
        in_place(x, 2)
        assert_allclose(alias, apply(a, 2), rtol=1e-6)


def test_other_protocols(normal):
    a = normal(2, 3)
    x = tenon.array(a)
    assert_allclose(x @ x.T, a @ a.T, rtol=1e-5)
    assert_array_equal(abs(-x).reshape(3, 2).transpose(1, 0), abs(a).reshape(3, 2).T)
    assert [row.tolist() for row in x] == a.tolist()
    assert (~tenon.array([True])).tolist() == [False]
    assert (float(x[0, 0]), int(tenon.array(7)), bool(tenon.zeros(1))) == (a[0, 0], 7, False)
    assert f"{tenon.array(0.25):.1%}" == "25.0%"
    assert (tenon.zeros(1, "i64") + (2**62 + 1)).item() == 2**62 + 1
    assert x != "text" and x in {x}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickling_copies(duplicate):
    x = tenon.randn((3, 4), 1, "bf16").set_requires_grad().T
    y = duplicate(x)
    assert (y.dtype, y.tolist(), y.requires_grad) == ("bf16", x.tolist(), True)
    assert y.is_writable and not y.shares_storage(x)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tenon.NDArray([1]), tenon.InvalidArgument, "tenon.array"),
        (lambda: tenon.zeros((2, "3")), tenon.InvalidArgument, "shape must be an integer"),
        (lambda: tenon.zeros(-1), tenon.InvalidArgument, "negative"),
        (lambda: tenon.zeros([1] * 9), tenon.Error, "8"),
        (lambda: tenon.zeros(1, np.complex64), tenon.Unsupported, "no dtype complex64"),
        (lambda: tenon.empty(2**50), tenon.OutOfMemory, "bytes"),
        (lambda: tenon.array([[1], [2, 3]]), tenon.InvalidArgument, "cannot make an array"),
        (lambda: tenon.array("text"), tenon.InvalidArgument, "str"),
        (lambda: tenon.randn(1, -1), tenon.InvalidArgument, "seed"),
        (lambda: bool(tenon.ones(2)), tenon.InvalidArgument, "one element"),
        (lambda: tenon.ones(2, "i32") / 2, tenon.InvalidArgument, "floating"),
        (lambda: tenon.ones(2) + np.ones(2), tenon.InvalidArgument, "f64"),
        (lambda: tenon.ones(2) + "text", TypeError, "unsupported operand"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
