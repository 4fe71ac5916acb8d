"""The standard's namespace, against array-api-strict, and under scikit-learn and SciPy."""

import inspect
import itertools
import operator
import os
import pickle
import subprocess
import sys
import warnings

import array_api_strict as strict
import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

xp = tenon.zeros(1).__array_namespace__()
DTYPES = list(xp.__array_namespace_info__().dtypes())
FLOATS = ["float32", "float64"]
SHAPES = [(), (0,), (1,), (19,), (3, 1), (2, 0, 3), (3, 3), (2, 4, 3), (2, 3, 3)]
COMPLEX = {"imag", "complex64", "complex128", "fft", "eig", "eigvals"}


def functions_of(module):
    members = {name: getattr(module, name) for name in module.__all__ if name not in COMPLEX}
    return {
        name: each
        for name, each in members.items()
        if inspect.isfunction(each) and "strict" not in name
    }


FUNCTIONS = functions_of(strict) | {
    f"linalg.{name}": each for name, each in functions_of(strict.linalg).items()
}


def parameters(function):
    """The names of positional parameters are not part of the standard."""
    return [
        (each.kind, each.name if each.kind > each.POSITIONAL_ONLY else "", each.default)
        for each in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("__")])
def test_signatures(name):
    ours, theirs = parameters(operator.attrgetter(name)(xp)), parameters(FUNCTIONS[name])
    assert [each[:2] for each in ours] == [each[:2] for each in theirs]
    for (*_, mine), (*_, right) in zip(ours, theirs, strict=True):
        assert mine == right or not isinstance(right, int | float | str | None)


def values(random, dtype, shape, is_tame=False):
    """Small numbers with ties; unless they are tame, also those at the edges of the dtype."""
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if dtype in FLOATS:
        usual = np.where(
            random.random(shape) < 0.3,
            random.integers(-3, 4, shape),
            3 * random.standard_normal(shape),
        )
        info = np.finfo(dtype)
        edges = [0.0, -0.0, 0.5, -2.5, np.nan, np.inf, -np.inf, info.max, info.tiny, 1e-10]
    else:
        info = np.iinfo(dtype)
        usual, edges = (
            random.integers(max(info.min, -9), 10, shape),
            [info.min, info.max, info.max - 1],
        )
    chosen = random.choice(np.array(edges, dtype), shape)
    return np.where(
        random.random(shape) < (0 if is_tame else 0.25), chosen, np.asarray(usual).astype(dtype)
    )


class DTypeName(str):
    """Stands for each namespace's dtype of this name."""


def within(namespace, value):
    if isinstance(value, np.ndarray):
        return namespace.asarray(value, copy=True)
    if isinstance(value, list):
        return [within(namespace, each) for each in value]
    return getattr(namespace, value) if isinstance(value, DTypeName) else value


def same(ours, theirs, tolerance):
    if isinstance(theirs, tuple | list):
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        for mine, right in zip(ours, theirs, strict=True):
            same(mine, right, tolerance)
        return
    assert isinstance(ours, xp.Array)
    mine, right = np.from_dlpack(ours), np.from_dlpack(theirs)
    if right.dtype.kind != "f":
        assert_array_equal(mine, right, strict=True)
        return
    step = np.finfo(right.dtype).eps
    assert_allclose(
        mine,
        right,
        16 * step + tolerance * step,
        tolerance * step + np.finfo(right.dtype).tiny,
        strict=True,
    )


def compare(function, calls, tolerance=0):
    """Where array-api-strict refuses a call, the standard leaves its result open."""
    compared = 0
    for arguments, keywords in calls:

        def run(namespace, arguments=arguments, keywords=keywords):
            named = {key: within(namespace, value) for key, value in keywords.items()}
            target = (
                operator.attrgetter(function)(namespace) if isinstance(function, str) else function
            )
            return target(*(within(namespace, each) for each in arguments), **named)

        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                expected = run(strict)
        except (TypeError, ValueError, IndexError, OverflowError):
            continue
        try:
            same(run(xp), expected, tolerance)
        except Exception as error:
            raise AssertionError(f"{function}{arguments} {keywords}: {error}") from error
        compared += 1
    assert compared > 0


def elementwise(count):
    return [
        name
        for name, each in FUNCTIONS.items()
        if name != "clip" and "elementwise" in each.__module__ and len(parameters(each)) == count
    ]


def arrays(dtypes=DTYPES, shapes=SHAPES, is_tame=False):
    random = np.random.default_rng(0)
    return [values(random, dtype, shape, is_tame) for dtype in dtypes for shape in shapes]


def pairs():
    random = np.random.default_rng(1)
    for first, second in itertools.product(DTYPES, repeat=2):
        yield values(random, first, (25, 1)), values(random, second, (2, 1, 25))
    for x, number in itertools.product(arrays(shapes=[(), (0,), (40,)]), (True, 3, -2, 0.1)):
        yield from ((x, number), (number, x))


@pytest.mark.parametrize("name", elementwise(1))
def test_unary_functions(name):
    compare(name, [((x,), {}) for x in arrays(shapes=[*SHAPES, (300,)])])


@pytest.mark.parametrize("name", elementwise(2))
def test_binary_functions(name):
    compare(name, [(pair, {}) for pair in pairs()], tolerance=4 * (name == "logaddexp"))


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
ARITHMETIC += ["and", "or", "xor", "lshift", "rshift"]


@pytest.mark.parametrize(
    "name", [*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_operators(name):
    compare(getattr(operator, f"__{name}__"), [(pair, {}) for pair in pairs()])


def options(**choices):
    return [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


AXES, BOTH = [None, 0, -1, (0, -1), ()], [False, True]
WIDE = [None, DTypeName("float64"), DTypeName("int64")]
REDUCING = options(axis=AXES, keepdims=BOTH)
ON_ONE_ARRAY = {
    **dict.fromkeys(["all", "any", "count_nonzero", "max", "min", "argmax", "argmin"], REDUCING),
    **dict.fromkeys(["sort", "argsort"], options(axis=[0, -1], descending=BOTH)),
    **dict.fromkeys(["nonzero", "matrix_transpose"], options()),
    **dict.fromkeys(["unique_all", "unique_counts", "unique_inverse"], options()),
    **dict.fromkeys(["tril", "triu"], options(k=[-1, 0, 2])),
    **dict.fromkeys(["zeros_like", "ones_like", "asarray"], options(dtype=WIDE[:2])),
    "full_like": options(fill_value=[True, 3], dtype=WIDE),
    "clip": options(min=[None, 1, -0.5], max=[None, 2, 2.5]),
    "expand_dims": options(axis=[0, -1, (0, 2)]),
    "squeeze": options(axis=[0, 1, ()]),
    "flip": options(axis=AXES),
    "permute_dims": options(axes=[(), (1, 0), (2, 0, 1)]),
    "reshape": options(shape=[(-1,), (), (3, -1)], copy=[None, True]),
    "roll": options(shift=[2, (1, -5)], axis=AXES),
    "broadcast_to": options(shape=[(2, 3, 3), (0,)]),
    "unstack": options(axis=[0, -1]),
    "from_dlpack": [{}],
    "linalg.diagonal": options(offset=[-1, 0, 5]),
}
ON_TAME_ARRAYS = {
    **dict.fromkeys(["sum", "prod"], options(axis=AXES, keepdims=BOTH, dtype=WIDE)),
    **dict.fromkeys(["var", "std"], options(axis=AXES, correction=[0, 1])),
    **dict.fromkeys(
        ["cumulative_sum", "cumulative_prod"],
        options(axis=[None, 0, -1], include_initial=BOTH, dtype=WIDE),
    ),
    "mean": REDUCING,
    "diff": options(axis=[0, -1], n=[1, 2]),
    "linalg.trace": options(offset=[0, 1], dtype=WIDE),
    "linalg.vector_norm": options(axis=AXES, keepdims=BOTH, ord=[0, 1, 2, 3, -1, np.inf, -np.inf]),
    "linalg.matrix_norm": options(keepdims=BOTH, ord=["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]),
    "linalg.matrix_rank": options(rtol=[None, 0.3]),
    "linalg.pinv": options(rtol=[None, 0.3]),
    "linalg.qr": options(mode=["reduced", "complete"]),
    **{f"linalg.{name}": [{}] for name in ("det", "slogdet", "inv", "eigvalsh", "svdvals")},
}


def is_defined(name, x, keywords):
    """array-api-strict lets some calls through to NumPy that the standard does not define."""
    if isinstance(keywords.get("shift"), tuple):
        return keywords["axis"] == (0, -1)
    return x.ndim > 0 or not (isinstance(keywords.get("axis"), int) or "cumulative" in name)


@pytest.mark.parametrize("name", [*ON_ONE_ARRAY, *ON_TAME_ARRAYS])
def test_functions_of_one_array(name):
    is_tame = name in ON_TAME_ARRAYS
    chosen = (ON_ONE_ARRAY | ON_TAME_ARRAYS)[name]
    calls = [
        ((x,), each)
        for x in arrays(is_tame=is_tame)
        for each in chosen
        if is_defined(name, x, each)
    ]
    compare(name, calls, 500 * is_tame)


def test_functions_of_several_arrays():
    some = arrays(["bool", "int8", "uint16", *FLOATS], [(), (3,), (0, 3), (3, 3), (2, 3, 3)], True)
    both = list(itertools.product(some, repeat=2))
    for name, chosen in {
        "matmul": [{}],
        "vecdot": options(axis=[-1, -2]),
        "tensordot": options(axes=[0, 1, 2, ([0], [-1])]),
        "broadcast_arrays": [{}],
        "isin": [{}],
        "linalg.cross": options(axis=[-1, -2]),
        "linalg.outer": [{}],
        "linalg.solve": [{}],
    }.items():
        compare(name, [(pair, each) for pair in both for each in chosen], 2000)
    # array-api-strict 2.6 ignores `invert`.
    assert xp.isin(xp.asarray([1, np.nan]), xp.asarray([np.nan, 1]), invert=True).tolist() == [
        False,
        True,
    ]
    vectors = [pair for pair in both if pair[0].ndim == pair[1].ndim == 1]
    compare("meshgrid", itertools.product(vectors, options(indexing=["xy", "ij"])))
    for name in ("concat", "stack"):
        compare(name, [(([*pair],), each) for pair in both for each in options(axis=[None, 0, -1])])
    compare(
        "where",
        [((np.array([True, False, True]), *pair), {}) for pair in [*both, *((x, 2) for x in some)]],
    )
    compare("clip", [((x, low), {}) for x, low in both])
    compare("diff", [((x,), {"prepend": x, "append": y}) for x, y in both if y.ndim > 0], 50)
    compare(
        "searchsorted",
        [
            ((np.sort(x, None), y), each)
            for x, y in both
            for each in options(side=["left", "right"])
        ],
    )
    compare("searchsorted", [((x.ravel(), x), {"sorter": np.argsort(x, None)}) for x in some])
    places = np.array([[2], [0], [-1]])
    compare(
        "take", [((x, places[:, 0]), each) for x in some for each in options(axis=[None, 0, -1])]
    )
    compare(
        "take_along_axis", [((x, places), each) for x in some for each in options(axis=[0, -1])]
    )
    compare(
        "repeat",
        [
            ((x, count), each)
            for x in some
            for count in (0, 2, np.array([1, 0, 2]))
            for each in options(axis=[None, -1])
            if is_defined("repeat", x, each)
        ],
    )
    compare("tile", [((x, count), {}) for x in some for count in ((), (2,), (2, 0, 1, 3))])
    compare("moveaxis", [((x, *axes), {}) for x in some for axes in ((0, -1), ((0, 1), (2, 0)))])
    compare("astype", [((abs(x), DTypeName(name)), {}) for x in some for name in DTYPES])
    compare("linalg.matrix_power", [((x, n), {}) for x in some for n in (0, 1, 5, -2)], 1e5)
    compare(
        "linalg.cholesky",
        [
            ((x @ x.mT + np.eye(3, dtype=x.dtype),), each)
            for x in some
            if x.shape[-2:] == (3, 3)
            for each in options(upper=BOTH)
        ],
        500,
    )
    compare(
        lambda x: x.__array_namespace__().sort(x.__array_namespace__().unique_values(x)),
        [((x,), {}) for x in some],
    )
    for name in ("svd", "eigh"):  # The signs of their vectors are open.
        compare(
            lambda x, name=name: [*map(abs, getattr(x.__array_namespace__().linalg, name)(x))],
            [((x,), {}) for x in some],
            2000,
        )


def test_new_arrays():
    dtypes = options(dtype=[None, DTypeName("float32"), DTypeName("uint8")])
    for name, calls in {
        "arange": [(5,), (2, 9, 3), (0.5, 3), (3, 1)],
        "linspace": [(0, 1, 5), (2, 7, 1), (0, 1, 0)],
        "eye": [(3,), (2, 4), (0,)],
        "full": [((2, 3), 4), (2, True), ((), 1.5)],
        "ones": [(3,), ((2, 0),)],
        "zeros": [((),), ((2, 3),)],
        "asarray": [(1,), (True,), (0.1,), (((1, 2), (3, 4)),), ((),), ((0.1, 2),)],
    }.items():
        compare(name, itertools.product(calls, dtypes))
    assert (xp.empty(3).dtype, xp.empty_like(xp.ones((2, 1))).shape) == (xp.float64, (2, 1))


def test_dtypes():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
    for a, b in itertools.product(DTYPES, repeat=2):
        ours, theirs = ([getattr(each, a), getattr(each, b)] for each in (xp, strict))
        assert xp.can_cast(*ours) == strict.can_cast(*theirs)
        assert xp.isdtype(ours[0], (ours[1], "bool")) == strict.isdtype(
            theirs[0], (theirs[1], "bool")
        )
        assert [xp.isdtype(ours[0], kind) for kind in kinds] == [
            strict.isdtype(theirs[0], kind) for kind in kinds
        ]
    for name in DTYPES:
        if name != "bool":
            describe = "finfo" if name in FLOATS else "iinfo"
            ours, theirs = (
                vars(getattr(each, describe)(getattr(each, name))) for each in (xp, strict)
            )
            assert ours | {"dtype": None} == theirs | {"dtype": None}
    assert xp.result_type(xp.uint8, xp.ones(1, dtype=xp.int8), 3) == xp.int16
    assert xp.broadcast_shapes((2, 1), (3,)) == (2, 3)


def test_arrays_of_the_namespace_are_ndarrays():
    plain = tenon.ones((2, 3)).set_requires_grad()
    x = xp.asarray(plain)
    assert x.shares_storage(plain) and (plain + xp.ones(3)).dtype == xp.float64
    assert tenon.grad(xp.sum(x * xp.arange(3.0)), plain).tolist() == [[0, 1, 2]] * 2
    with pytest.raises(tenon.InvalidArgument, match="f64"):
        plain + tenon.ones(3, "f64")
    for copied in (xp.ones(4)[::-1], xp.reshape(xp.ones((2, 2)).T, (4,))):
        copied[0] = 5
        assert isinstance(pickle.loads(pickle.dumps(copied)), xp.Array)
    with pytest.raises(ValueError, match="needs a copy"):
        xp.asarray(plain, dtype=xp.float64, copy=False)
    with pytest.raises(ValueError, match="api_version"):
        plain.__array_namespace__(api_version="1999.12")


CONSUMERS = """
import numpy as np, scipy.cluster.vq, scipy.spatial, scipy.stats, sklearn, tenon
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler

sklearn.set_config(array_api_dispatch=True)
random = np.random.default_rng(0)
labels = random.integers(0, 3, 200)
data = random.standard_normal((200, 6)) * np.arange(1, 7) + labels[:, None]
for name, run in {
    "PCA": lambda x, y: PCA(3, svd_solver="full").fit_transform(x),
    "LDA": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    "Ridge": lambda x, y: Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
    "MinMaxScaler": lambda x, y: MinMaxScaler().fit_transform(x),
    "zscore": lambda x, y: scipy.stats.zscore(x, axis=0),
    "skew": lambda x, y: scipy.stats.skew(x, axis=0),
    "pdist": lambda x, y: scipy.spatial.distance.pdist(x),
    "whiten": lambda x, y: scipy.cluster.vq.whiten(x),
}.items():
    result = run(tenon.array(data), tenon.array(labels))
    assert isinstance(result, tenon.NDArray), name
    np.testing.assert_allclose(result, run(data, labels), atol=1e-9, err_msg=name)
"""


def test_scikit_learn_and_scipy_give_numpys_results():
    """SciPy reads its variable when it is first imported."""
    subprocess.run(
        [sys.executable, "-c", CONSUMERS], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True
    )
