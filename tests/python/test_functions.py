"""The composed functions against PyTorch: values, gradients, calls by name and errors."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import linalg, view_as_complex, view_as_real

CUBE, SQUARES, WINDOW = (3, 4, 5), (2, 4, 4), (12,)


def case(name, shapes, theirs, gradient=True, **attributes):
    return pytest.param(name, shapes, theirs, gradient, attributes, id=f"{name}{attributes or ''}")


def short_time(x, window=None, **options):
    window = torch.ones(16, dtype=x.dtype) if window is None else window
    spectra = torch.stft(
        x, 16, win_length=len(window), window=window, return_complex=True, **options
    )
    return view_as_real(spectra)


CASES = [
    case("sort", [CUBE], lambda x: x.sort(stable=True).values),
    case(
        "sort",
        [CUBE],
        lambda x: x.sort(dim=0, descending=True, stable=True).values,
        axis=0,
        descending=True,
    ),
    case(
        "argsort",
        [CUBE],
        lambda x: x.argsort(dim=1, descending=True, stable=True),
        False,
        axis=1,
        descending=True,
    ),
    case("median", [CUBE], lambda x: x.median(1, True).values, axes=1, keep_dims=True),
    case("median", [CUBE], lambda x: x.permute(1, 0, 2).flatten(1).median(1).values, axes=(2, 0)),
    case("var", [CUBE], torch.var),
    case(
        "var",
        [CUBE],
        partial(torch.var, dim=(0, 2), correction=0.5, keepdim=True),
        axes=(0, 2),
        correction=0.5,
        keep_dims=True,
    ),
    case("std", [CUBE], partial(torch.std, dim=1, correction=0), axes=1, correction=0),
    *(
        case("norm", [CUBE], partial(linalg.vector_norm, ord=p, dim=-1), p != 0, axes=-1, p=p)
        for p in (2, 1, 0, 3.5, 0.5, -1, math.inf, -math.inf)
    ),
    *(
        case(
            "matrix_norm",
            [CUBE],
            partial(linalg.matrix_norm, ord=order),
            kind=kind,
        )
        for kind, order in {
            "frobenius": "fro",
            "nuclear": "nuc",
            "spectral": 2,
            "column_sums": 1,
            "row_sums": math.inf,
        }.items()
    ),
    case("count_nonzero", [CUBE], partial(torch.count_nonzero, dim=1), False, axes=1),
    case(
        "isclose",
        [CUBE, (5,)],
        partial(torch.isclose, rtol=0.5, atol=0.1),
        False,
        rtol=0.5,
        atol=0.1,
    ),
    case("isnan", [CUBE], torch.isnan, False),
    case("isinf", [CUBE], torch.isinf, False),
    case("nan_to_num", [CUBE], torch.nan_to_num),
    case("zeros_like", [CUBE], torch.zeros_like, False),
    case("ones_like", [CUBE], partial(torch.ones_like, dtype=torch.int8), False, dtype="i8"),
    case("full_like", [CUBE], lambda x: torch.full_like(x, -2.5), False, value=-2.5),
    case(
        "moveaxis",
        [CUBE],
        lambda x: x.moveaxis((0, -1), (1, 0)),
        source=(0, -1),
        destination=(1, 0),
    ),
    case("unstack", [CUBE], lambda x: x.unbind(1), axis=1),
    case("roll", [CUBE], lambda x: x.roll(7), shifts=7),
    case("roll", [CUBE], lambda x: x.roll((-1, 13), (0, 2)), shifts=(-1, 13), axes=(0, 2)),
    *(
        case(
            "diagonal",
            [CUBE],
            partial(torch.diagonal, offset=k, dim1=2, dim2=0),
            offset=k,
            axis1=2,
            axis2=0,
        )
        for k in (-9, -1, 0, 2)
    ),
    *(
        case("diag_embed", [CUBE], partial(torch.diag_embed, offset=k), offset=k)
        for k in (-2, 0, 1)
    ),
    case("outer", [(3,), (5,)], torch.outer),
    case("trace", [CUBE], lambda x: x.diagonal(1, -2, -1).sum(-1), offset=1),
    case("inv", [SQUARES], linalg.inv),
    case("solve", [SQUARES, (3, 1, 4, 2)], linalg.solve),
    case("det", [SQUARES], linalg.det),
    case("slogdet", [SQUARES], linalg.slogdet),
    case("eigvalsh", [SQUARES], linalg.eigvalsh),
    case("svdvals", [CUBE], linalg.svdvals),
    case("rfft", [CUBE], lambda x: view_as_real(torch.fft.rfft(x))),
    case("rfft", [CUBE], lambda x: view_as_real(torch.fft.rfft(x, 7, 1)), n=7, axis=1),
    case("irfft", [(3, 5, 2)], lambda x: torch.fft.irfft(view_as_complex(x), 5, 0), n=5, axis=0),
    case("stft", [(2, 50)], short_time, n_fft=16),
    case(
        "stft",
        [(2, 50)],
        partial(short_time, hop_length=5, center=False),
        n_fft=16,
        hop_length=5,
        center=False,
    ),
]
every_case = pytest.mark.parametrize(("name", "shapes", "theirs", "gradient", "attributes"), CASES)


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def agree(ours, theirs, tolerance=1e-9):
    for mine, right in zip(listed(ours), listed(theirs), strict=True):
        assert (mine.shape, mine.dtype) == (right.shape, tenon.empty((), right.dtype).dtype)
        wide = right.detach().double().numpy()
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        assert_allclose(mine.detach().astype("f64"), wide, rtol=tolerance, atol=tolerance * scale)


def agree_with_gradients(ours, theirs, arrays):
    mine = [tenon.array(x).set_requires_grad() for x in arrays]
    right = [torch.tensor(x, requires_grad=True) for x in arrays]
    results, expected = listed(ours(*mine)), listed(theirs(*right))
    agree(results, expected)
    weights = np.random.default_rng(9).standard_normal(results[-1].shape)
    slopes = torch.autograd.grad(expected[-1], right, torch.tensor(weights))
    agree(tenon.grad((results[-1] * tenon.array(weights)).sum(), mine), slopes)


def drawn(shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape) for shape in shapes]


@every_case
def test_values_and_gradients(name, shapes, theirs, gradient, attributes):
    arrays, ours = drawn(shapes), partial(getattr(tenon, name), **attributes)
    expected = theirs(*map(torch.tensor, arrays))
    with tenon.scope(check=True, strict=True):
        agree(ours(*arrays), expected)
    agree(tenon.call(name, *arrays, **attributes), expected)
    agree(tenon.compile(lambda *x: listed(ours(*x)))(*arrays), expected)
    if gradient:
        agree_with_gradients(ours, theirs, arrays)


@every_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-4), ("f16", 2e-3), ("bf16", 2e-2)])
def test_narrower_floats(name, shapes, theirs, gradient, attributes, dtype, tolerance):
    arrays = [tenon.array(x, dtype) for x in drawn(shapes)]
    results = listed(getattr(tenon, name)(*arrays, **attributes))
    expected = listed(theirs(*(torch.tensor(x.astype("f64").numpy()) for x in arrays)))
    assert [y.dtype == dtype for y in results] == [y.is_floating_point() for y in expected]
    agree([y.astype("f64") if y.dtype == dtype else y for y in results], expected, tolerance)


@every_case
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_an_empty_batch(name, shapes, theirs, gradient, attributes):
    arrays = drawn([(0, *shapes[0][1:]), *(each[-2:] for each in shapes[1:])])
    results = listed(getattr(tenon, name)(*arrays, **attributes))
    if name in ("median", "rfft", "irfft", "stft"):  # PyTorch refuses these.
        assert results[0].size == 0 or np.isnan(results[0]).all() or not results[0].any()
    else:
        agree(results, theirs(*map(torch.tensor, arrays)))


@every_case
def test_nan(name, shapes, theirs, gradient, attributes):
    arrays = drawn(shapes)
    arrays[0][(1, 2, 0)[: len(shapes[0])]] = np.nan
    results = listed(getattr(tenon, name)(*arrays, **attributes))
    factorises = name in ("inv", "solve", "det", "slogdet", "eigvalsh", "svdvals")
    if factorises or attributes.get("kind") in ("nuclear", "spectral"):
        first = [torch.tensor(arrays[0][:1]), *map(torch.tensor, arrays[1:])]
        batch = (slice(None),) * (name == "solve")
        agree([y[(*batch, slice(1))] for y in results], theirs(*first))
        assert all(np.isnan(y[(*batch, 1)]).all() for y in results)
    elif "ft" in name:  # How far a NaN spreads within a transform is left open.
        expected = theirs(*map(torch.tensor, arrays)).numpy()
        assert np.isnan(results[0]).any()
        assert_allclose(
            results[0][..., 0] if name == "irfft" else results[0][0],
            expected[..., 0] if name == "irfft" else expected[0],
            atol=1e-9,
        )
    else:
        agree(results, theirs(*map(torch.tensor, arrays)))


DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def mixed_values(dtype, count):
    """Ties, neighbours, the ends of the range, and for floats NaN and both zeros."""
    random = np.random.default_rng(count)
    if dtype == "bool":
        return random.random(count) < 0.5
    anything = np.frombuffer(random.bytes(8 * count), dtype)[:count]
    if "float" in dtype:
        near = 1 + np.finfo(dtype).eps * np.arange(3)
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *near], dtype)
    else:
        info = np.iinfo(dtype)
        special = np.array([info.min, info.min + 1, 0, 1, info.max - 1, info.max], dtype)
    return np.where(random.random(count) < 0.5, anything, random.choice(special, count))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [0, 1, 3, 17, 300, 70000])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_order_in_every_dtype(dtype, count):
    x = mixed_values(dtype, count)
    order = np.argsort(x, kind="stable")
    assert_array_equal(tenon.argsort(x), order)
    assert tenon.sort(x).numpy().tobytes() == x[order].tobytes()
    falling = count - 1 - np.argsort(x[::-1], kind="stable")[::-1]
    assert_array_equal(tenon.argsort(x, descending=True), falling)
    for side in ("left", "right"):
        assert_array_equal(
            tenon.searchsorted(x[order], x, side), np.searchsorted(x[order], x, side)
        )
    x = x[np.newaxis]
    expected = np.unique(x, True, True, True, equal_nan=False)
    for results in (tenon.unique_all(x), tenon.call("unique_all", x)):
        for ours, theirs in zip(results, expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)
    assert_array_equal(tenon.unique(x), expected[0])


def test_bincount():
    x, weights = np.array([3, 0, 3, 1], np.uint8), np.array([0.5, 1, 2, np.nan])
    assert_array_equal(tenon.bincount(x), np.bincount(x), strict=True)
    assert_array_equal(tenon.bincount(x, weights, 6), np.bincount(x, weights, 6), strict=True)
    assert tenon.bincount(x[:0], minlength=2).tolist() == [0, 0]
    assert tenon.bincount(x[:0]).shape == (0,)


def test_functions_of_several_arrays():
    counts = np.array([2, 0, 1, 3])
    cube, other, three, five = drawn([CUBE, (5, 2, 4), (3,), (5,)])
    for ours, theirs, arrays in (
        (lambda x: tenon.repeat(x, 3), lambda x: x.repeat_interleave(3), [cube]),
        (
            lambda x: tenon.repeat(x, counts, 1),
            lambda x: x.repeat_interleave(torch.tensor(counts), 1),
            [cube],
        ),
        (partial(tenon.tensordot, axes=1), partial(torch.tensordot, dims=1), [cube, other]),
        (partial(tenon.tensordot, axes=0), partial(torch.tensordot, dims=0), [cube, three]),
        (
            partial(tenon.tensordot, axes=([2, 1], [0, -1])),
            partial(torch.tensordot, dims=([2, 1], [0, -1])),
            [cube, other],
        ),
        (
            lambda *x: sum(tenon.meshgrid(*x)),
            lambda *x: sum(torch.meshgrid(x, indexing="ij")),
            [three, five],
        ),
        (
            lambda *x: sum(tenon.meshgrid(*x, indexing="xy")),
            lambda *x: sum(torch.meshgrid(x, indexing="xy")),
            [three, five],
        ),
        (lambda x, w: tenon.stft(x, 16, window=w), short_time, drawn([(2, 50), WINDOW])),
        (lambda a: tenon.cholesky(a @ a.mT), lambda a: linalg.cholesky(a @ a.mT), [cube]),
    ):
        agree_with_gradients(ours, theirs, arrays)
    definite = cube @ cube.mT
    for upper in (False, True):
        agree_with_gradients(
            partial(tenon.cholesky, upper=upper), partial(linalg.cholesky, upper=upper), [definite]
        )
    assert tenon.repeat(np.zeros((0, 2)), 3, 0).shape == (0, 2)
    assert tenon.tensordot(np.zeros((2, 0)), np.zeros((0, 3)), 1).tolist() == [[0] * 3] * 2


def test_gradients_at_zero_and_at_singular_matrices():
    x = tenon.zeros((2, 3)).set_requires_grad()
    for y in (x.std(), tenon.hypot(x, x), *(tenon.norm(x, p=p) for p in (0.5, 1, 2, 3, math.inf))):
        assert not tenon.grad(y.sum(), x).any()
    a = tenon.array([[1.0, 2], [2, 4]]).set_requires_grad()
    assert_allclose(tenon.grad(tenon.det(a), a), [[4, -2], [-2, 1]], atol=1e-5)


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 6), (40, 40), (0, 3), (3, 0), (0, 2, 2)])
@pytest.mark.parametrize("rank", [0, 1, 50])
def test_factors_multiply_back(backend, shape, rank):
    left, right = drawn([(*shape[:-1], rank), (rank, shape[-1])])
    a = left @ right

    def check(product, *orthonormal, expected=a):
        assert_allclose(product, expected, atol=1e-9)
        for q in orthonormal:
            assert_allclose(q.mT @ q, np.eye(q.shape[-1]) + 0 * (q.mT @ q), atol=1e-12)

    with tenon.scope(backend=backend, check=True):
        for is_full in (False, True):
            q, r = map(np.asarray, tenon.qr(a, "complete" if is_full else "reduced"))
            check(q @ np.triu(r), q)
            u, s, vh = map(np.asarray, tenon.linalg.svd(a, is_full))
            assert [u.shape, s.shape, vh.shape] == [y.shape for y in np.linalg.svd(a, is_full)]
            count = s.shape[-1]
            check(u[..., :count] * s[..., None, :] @ vh[..., :count, :], u, vh.mT)
        values, vectors = map(np.asarray, tenon.eigh(np.tril(a @ a.mT)))
        check(vectors * values[..., None, :] @ vectors.mT, vectors, expected=a @ a.mT)
    assert tenon.det(np.zeros((2, 0, 0))).tolist() == [1, 1]


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_what_counts_as_singular(backend, dtype):
    with tenon.scope(backend=backend):
        counting = tenon.arange(1, 10, dtype=dtype).reshape(3, 3)
        with pytest.raises(tenon.InvalidArgument, match="singular"):
            tenon.inv(counting)
        scaled = tenon.array([[1e15, 1], [1, 2e-15]], dtype)
        assert_allclose(tenon.inv(scaled), [[2e-15, -1], [-1, 1e15]], rtol=1e-5)
        x = tenon.solve(tenon.eye(2, dtype=dtype), tenon.array([[np.inf, 3], [1, 4]], dtype))
        assert_array_equal(x, [[np.nan, 3], [np.nan, 4]])
        both = tenon.stack([counting, tenon.eye(3, dtype=dtype)]).set_requires_grad()
        assert_array_equal(tenon.grad(tenon.slogdet(both).logabsdet[1], both)[1], np.eye(3))
        cofactors = [[-3, 6, -3], [6, -12, 6], [-3, 6, -3]]
        assert_allclose(tenon.grad(tenon.det(both).sum(), both)[0], cofactors, rtol=1e-4)


def test_new_arrays():
    assert_array_equal(tenon.eye(3, 5, 1, "i8"), np.eye(3, 5, 1, np.int8), strict=True)
    assert_array_equal(tenon.eye(4, diagonal=-3), np.eye(4, k=-3))
    assert not tenon.eye(2, diagonal=2**63 - 1).any() and tenon.eye(0).shape == (0, 0)
    for count in (0, 1, 7):
        for endpoint in (False, True):
            assert_array_equal(
                tenon.linspace(0.1, -3, count, endpoint, "f64"),
                np.linspace(0.1, -3, count, endpoint),
            )
        assert_allclose(tenon.hann_window(count), torch.hann_window(count), atol=1e-6)
    wide = tenon.zeros(2, "i64")
    assert tenon.full_like(wide, 2**62 + 1).tolist() == [2**62 + 1] * 2
    assert (tenon.empty_like(wide, "f16").dtype, tenon.empty_like(wide).shape) == ("f16", (2,))


def test_special_values():
    special = np.array([np.nan, np.inf, -np.inf, 1], np.float16)
    assert_array_equal(tenon.nan_to_num(special), np.nan_to_num(special), strict=True)
    assert tenon.nan_to_num(special, 2, 3, -4).tolist() == [2, 3, -4, 1]
    for equal_nan in (False, True):
        expected = np.isclose(special[:, None], special, equal_nan=equal_nan)
        assert_array_equal(tenon.isclose(special[:, None], special, equal_nan=equal_nan), expected)
    assert tenon.allclose([1, 1 + 1e-6], 1) is True and tenon.allclose([1, 2], 1) is False
    assert tenon.norm(np.float32([3e20, 4e20])).item() == pytest.approx(5e20)
    assert np.signbit(tenon.sin(-0.0)) and np.signbit(tenon.tan(-0.0))
    powers = np.arange(-10, 11)
    assert_array_equal(tenon.log2(np.float32(2.0**powers)), powers)
    assert_array_equal(tenon.log10(10.0 ** powers[10:]), powers[10:])


@pytest.mark.parametrize("center", [False, True])
def test_istft_undoes_stft(center):
    (x,), window = drawn([(2, 3, 64)]), tenon.hann_window(16, "f64") + 0.1
    options = {"hop_length": 4, "window": window, "center": center}
    assert_allclose(tenon.istft(tenon.stft(x, 16, **options), 16, **options), x, atol=1e-12)


FLOATS, INTEGERS = np.ones((2, 3), np.float32), np.array([1, -1])


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("sort", (FLOATS, 2), "axis 2"),
        ("argsort", (1.0,), "axis"),
        ("median", (INTEGERS[:0],), "no elements"),
        ("bincount", (INTEGERS,), "holds -1"),
        ("bincount", (FLOATS[0],), "integers"),
        ("bincount", ([0, 1], FLOATS[0]), "shape of x"),
        ("searchsorted", (INTEGERS, 0.5), "does not fit"),
        ("var", (INTEGERS,), "floating"),
        ("std", (FLOATS, (0, 0)), "twice|repeat"),
        ("norm", (FLOATS, math.nan), "NaN"),
        ("matrix_norm", (FLOATS[0],), "matrices"),
        ("isclose", (FLOATS, FLOATS, -1), "0 or more"),
        ("allclose", (FLOATS, FLOATS.T), "broadcast"),
        ("full_like", (INTEGERS, 0.5), "does not fit"),
        ("eye", (-1,), "negative"),
        ("linspace", (0, 1, -1), "0 or more"),
        ("meshgrid", (FLOATS,), "vector"),
        ("moveaxis", (FLOATS, (0, 1), 0), "one length"),
        ("unstack", (FLOATS, 2), "axis 2"),
        ("roll", (FLOATS, (1, 2)), "one for each"),
        ("repeat", (FLOATS, INTEGERS, 0), "cannot be -1"),
        ("repeat", (FLOATS, [1, 2], 1), "one count, or 3"),
        ("diagonal", (FLOATS, 0, 1, -1), "twice|repeat"),
        ("diag_embed", (1.0,), "axis"),
        ("tensordot", (FLOATS, FLOATS, 1), "have the sizes"),
        ("tensordot", (FLOATS, FLOATS, -1), "a count or a pair"),
        ("outer", (FLOATS, FLOATS), "vectors"),
        ("trace", (INTEGERS,), "axis"),
        ("inv", (FLOATS[:, :2],), "the matrix is singular"),
        ("inv", (FLOATS,), "square"),
        ("cholesky", (np.array([np.eye(2), -np.eye(2)]),), r"at \[1\] is not positive definite"),
        ("svd", (INTEGERS,), "floating"),
        ("rfft", (FLOATS, 0), "at least 1"),
        ("irfft", (FLOATS,), "axis of two"),
        ("stft", (FLOATS, 8, None, None, False), "shorter than a frame"),
        ("stft", (FLOATS, 2, 1, FLOATS[0]), "at most 2"),
        ("istft", (np.ones((3, 2, 2)), 4, 5, None, False), "uncovered"),
        ("hann_window", (4, "i32"), "floating"),
        ("bernoulli", ([0.5, math.nan], 1), "from 0 to 1"),
        ("multinomial", ([0.5, 0], 2, 1), "too few"),
        ("multinomial", ([0.5, -1], 1, 1), "not negative"),
        ("kaiming_normal", ((4,), 1), "two axes"),
    ],
)
def test_bad_arguments(name, arguments, words):
    with pytest.raises(tenon.InvalidArgument, match=f"{name}: .*({words})"):
        getattr(tenon, name)(*arguments)


def test_a_program_keeps_its_own_operator_of_a_name_that_tenon_took_later():
    program = """if True:
        import pytest, tenon
        def register(name):
            kernel = lambda inputs, outputs, _: outputs[0].fill(7)
            names = {"inputs": ["x"], "outputs": ["y"]}
            tenon.register_operator(name, infer=lambda x, _: x, kernel=kernel, **names)
        for name in ("square", "sort"):
            register(name)
            assert tenon.call(name, [3.0, 2])[0].tolist() == [7, 7]
        assert tenon.square(tenon.sort([3.0, 2])).tolist() == [4, 9]
        for name in ("square", "relu"):
            pytest.raises(tenon.InvalidArgument, register, name)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
