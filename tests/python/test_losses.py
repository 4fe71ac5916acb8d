"""The losses against PyTorch: values, gradients, calls by name, extremes and errors."""

from functools import partial
from math import inf, log, nan

import numpy as np
import pytest
import tenon
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

BCE = "binary_cross_entropy_with_logits"
random = np.random.default_rng(1)
SHAPE = (3, 17, 2)
X, OTHER = 2 * random.standard_normal((2, *SHAPE))
X[0, 0, 0] = OTHER[0, 0, 0] = 0
PROBABILITIES = np.exp(OTHER) / np.exp(OTHER).sum(1, keepdims=True)
SPARSE = np.where(OTHER > 0, PROBABILITIES, 0)
LABELS = random.integers(17, size=(3, 2))
WEIGHTS = random.uniform(0.5, 2, 17)
TARGETS = random.integers(1, 17, size=(3, 4))
FRAMES, LENGTHS = np.array([9, 12, 8]), np.array([4, 0, 3])


def their_bce(x, target, weight=None, pos_weight=None, **options):
    return F.binary_cross_entropy_with_logits(x, target, weight, pos_weight=pos_weight, **options)


def case(name, theirs, variables, constants=(), **options):
    """Gradients are compared at the variables, which come first."""
    label = f"{name}-{variables[0].shape}-{len(variables)}-{len(constants)}{options or ''}"
    return pytest.param(name, theirs, variables, constants, options, id=label)


CASES = [
    case(BCE, their_bce, [X, PROBABILITIES]),
    case(BCE, their_bce, [X, 1.0 * (OTHER > 0)], [WEIGHTS[:, None], WEIGHTS[:2]]),
    case(BCE, their_bce, [X[1, 1, 1], PROBABILITIES[1, 1, 1]]),
    case("l1_loss", F.l1_loss, [X, OTHER]),
    case("huber_loss", F.huber_loss, [X, OTHER]),
    case("huber_loss", F.huber_loss, [X, OTHER], delta=2.5),
    case("kl_div", F.kl_div, [X, PROBABILITIES]),
    case("kl_div", F.kl_div, [X], [SPARSE]),
    case("kl_div", F.kl_div, [X, np.log(PROBABILITIES)], log_target=True),
    case("nll_loss", F.nll_loss, [X], [LABELS, WEIGHTS], ignore_index=int(LABELS[0, 0])),
    case("cross_entropy", F.cross_entropy, [X, SPARSE]),
    case("cross_entropy", F.cross_entropy, [X, SPARSE], [WEIGHTS], label_smoothing=0.2),
    case("cross_entropy", F.cross_entropy, [X[0, :, 0], SPARSE[0, :, 0]], [WEIGHTS]),
]
every_case = pytest.mark.parametrize(("name", "theirs", "variables", "constants", "options"), CASES)
every_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
pytestmark = pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")


def with_gradients(function, *arrays):
    """Gives Tenon's result, and the gradients of a weighted sum of it."""
    variables = [tenon.array(x).set_requires_grad() for x in arrays]
    y = function(*variables)
    dy = tenon.array(np.linspace(1, 2, y.size).reshape(y.shape), y.dtype)
    return [y.detach(), *tenon.grad(y, variables, output_gradient=dy)]


def their_gradients(function, *arrays):
    variables = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    y = function(*variables)
    dy = torch.linspace(1, 2, y.numel(), dtype=y.dtype).reshape(y.shape)
    return [y.detach(), *torch.autograd.grad(y, variables, dy)]


def agree(ours, theirs, tolerance=1e-10):
    for found, expected in zip(ours, theirs, strict=True):
        found, expected = found.astype("f64").numpy(), expected.numpy()
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        assert_allclose(found, expected, rtol=0, atol=tolerance * largest, strict=True)


@every_case
@every_reduction
def test_values_and_gradients(name, theirs, variables, constants, options, reduction):
    options = options | {"reduction": reduction}
    expected = their_gradients(
        lambda *x: theirs(*x, *map(torch.tensor, constants), **options), *variables
    )

    def direct(*x):
        return getattr(tenon, name)(*x, *constants, **options)

    def by_name(*x):
        return tenon.call(name, *x, *constants, **options)[0]

    with tenon.scope(check=True, strict=True):
        agree(with_gradients(direct, *variables), expected)
    agree(with_gradients(by_name, *variables), expected)
    agree(with_gradients(tenon.compile(direct), *variables), expected)


@every_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-6), ("f16", 1e-3), ("bf16", 8e-3)])
def test_narrower_floats(name, theirs, variables, constants, options, dtype, tolerance):
    def narrow(x):
        return tenon.array(x, dtype if x.dtype == np.float64 else None)

    def wide(x):
        return torch.tensor(x.astype("f64" if x.dtype == dtype else x.dtype).numpy())

    variables, constants = [*map(narrow, variables)], [*map(narrow, constants)]
    found = with_gradients(lambda *x: getattr(tenon, name)(*x, *constants, **options), *variables)
    expected = their_gradients(
        lambda *x: theirs(*x, *map(wide, constants), **options),
        *(wide(x).numpy() for x in variables),
    )
    assert {x.dtype for x in found} == {variables[0].dtype}
    agree(found, expected, tolerance)


@every_case
@every_reduction
def test_an_empty_batch(name, theirs, variables, constants, options, reduction):
    if variables[0].shape != SHAPE:
        return
    options = options | {"reduction": reduction}
    variables = [x[:0] for x in variables]
    constants = [x[:0] if len(x) == SHAPE[0] else x for x in constants]
    agree(
        with_gradients(lambda *x: getattr(tenon, name)(*x, *constants, **options), *variables),
        their_gradients(
            lambda *x: theirs(*x, *map(torch.tensor, constants), **options), *variables
        ),
    )


@every_case
def test_nan_is_kept(name, theirs, variables, constants, options):
    x = np.array(variables[0])
    x[(-1,) * (x.ndim > 0)] = nan
    arrays, options = [x, *variables[1:], *constants], options | {"reduction": "none"}
    expected = theirs(*map(torch.tensor, arrays), **options)
    assert expected.isnan().any()
    agree([getattr(tenon, name)(*arrays, **options)], [expected])


def test_one_trace_serves_every_batch_size():
    def losses(x, target):
        return [
            tenon.kl_div(x, target, "batchmean"),
            tenon.cross_entropy(x, target, label_smoothing=0.1),
            tenon.binary_cross_entropy_with_logits(x, target, pos_weight=WEIGHTS[:2]),
            tenon.huber_loss(x, target),
        ]

    traces = []
    compiled = tenon.compile(lambda *x: traces.append(1) or losses(*x), open_axes={0: [0], 1: [0]})
    for items in (3, 2):
        arrays = X[:items], SPARSE[:items]
        assert_allclose(compiled(*arrays), losses(*arrays), rtol=1e-12)
    assert len(traces) == 1


@pytest.mark.parametrize("x", [X, X[0, :, 0], X[0, 1, 0], X[:0]], ids=np.shape)
def test_batchmean_divides_by_the_first_axis(x):
    arrays = x, np.abs(x) + 0.1
    agree(
        with_gradients(partial(tenon.kl_div, reduction="batchmean"), *arrays),
        their_gradients(partial(F.kl_div, reduction="batchmean"), *arrays),
    )


def floats(*values):
    return np.array(values, np.float32)


def test_binary_cross_entropy_at_extreme_logits():
    x = floats(-30, 30, -1e30, 1e30, 1e30, -inf, inf, -inf, inf)
    target = floats(0, 1, 0, 1, 0, 0, 1, 1, 0.5)
    loss, gradient = with_gradients(lambda x: getattr(tenon, BCE)(x, target, reduction="none"), x)
    small = np.exp(-30)
    assert_allclose(loss, [small, small, 0, 0, 1e30, 0, 0, inf, inf], rtol=1e-5)
    slopes = np.array([small, -small, 0, 0, 1, 0, 0, -1, 0.5])
    assert_allclose(gradient, slopes * np.linspace(1, 2, 9), rtol=1e-5)
    assert getattr(tenon, BCE)(floats(inf), floats(0), weight=floats(0)).item() == 0


@pytest.mark.parametrize(
    "loss",
    [
        tenon.cross_entropy,
        lambda x, p: tenon.kl_div(tenon.log_softmax(x), p, "sum"),
        lambda x, p: tenon.kl_div(tenon.log_softmax(x), tenon.log(p), "sum", log_target=True),
    ],
)
def test_a_masked_class_without_probability_changes_nothing(loss):
    def of(logits, teacher):
        return loss(logits, tenon.softmax(teacher))

    plain = with_gradients(of, floats(1, -500), floats(0.5, 0))
    masked = with_gradients(of, floats(1, -500, -inf), floats(0.5, 0, -inf))
    assert_allclose(masked[0], plain[0], rtol=1e-6)
    assert_allclose(masked[1], [*plain[1].tolist(), 0], rtol=1e-6)
    assert loss(floats(1, -inf), floats(0.5, 0.5)).item() == inf


def test_a_teacher_with_a_masked_class_gets_a_finite_gradient():
    student = floats(-1, -2, -inf)
    for loss in (
        lambda t: tenon.cross_entropy(student, tenon.softmax(t)),
        lambda t: tenon.kl_div(student, tenon.softmax(t)),
        lambda t: tenon.kl_div(student, tenon.log_softmax(t), log_target=True),
    ):
        gradient = with_gradients(loss, floats(0.5, 0, -inf))[1].numpy()
        assert np.isfinite(gradient).all() and gradient[0] != 0 and gradient[2] == 0


def test_huber_loss_keeps_its_slope_far_away():
    x = floats(-inf, -1e30, 1e30, inf)
    loss, gradient = with_gradients(lambda x: tenon.huber_loss(x, floats(0, 0, 0, 0), "sum", 2), x)
    assert loss.item() == inf
    assert_array_equal(gradient, [-2, -2, 2, 2])


def test_probabilities_can_be_written_to_an_output():
    total = np.ones(())
    tenon.cross_entropy(X, SPARSE, out=total, request="add")
    assert_allclose(total, 1 + tenon.cross_entropy(X, SPARSE).item())


def test_mixed_precision_computes_losses_in_f32():
    x, target = tenon.array(X, "bf16"), tenon.array(SPARSE, "f32")
    for name in (BCE, "l1_loss", "huber_loss", "kl_div", "cross_entropy"):
        expected = getattr(tenon, name)(x.astype("f32"), target)
        with tenon.scope(precision="bf16"):
            assert_array_equal(getattr(tenon, name)(x, target), expected, strict=True)


def ctc_both(logits, integers, **options):
    """PyTorch's gradient is right only once it has passed a log-softmax."""
    return (
        with_gradients(
            lambda x: tenon.ctc_loss(tenon.log_softmax(x), *integers, **options), logits
        ),
        their_gradients(
            lambda x: F.ctc_loss(x.log_softmax(-1), *map(torch.tensor, integers), **options), logits
        ),
    )


@every_reduction
@pytest.mark.parametrize(
    ("integers", "options"),
    [
        ([TARGETS, FRAMES, LENGTHS], {}),
        ([np.array([0, 0, 3, 3, 1, 0, 1]), FRAMES, LENGTHS], {"blank": 16}),
        ([TARGETS, np.array([3, 12, 8]), LENGTHS], {"zero_infinity": True}),
        ([TARGETS, np.array([3, 12, 8]), LENGTHS], {}),
        ([TARGETS[:, :0], FRAMES, 0 * LENGTHS], {}),
    ],
)
def test_ctc(integers, options, reduction):
    logits = np.random.default_rng(2).standard_normal((12, 3, 17))
    with tenon.scope(check=True, strict=True):
        agree(*ctc_both(logits, integers, reduction=reduction, **options))


def test_ctc_of_one_item():
    agree(*ctc_both(X[:, :, 0], [np.array([2, 5]), np.array(3), np.array(2)], reduction="none"))


@pytest.mark.parametrize("scale", [1, 1000])
def test_ctc_stays_accurate_on_long_inputs_and_extreme_logits(scale):
    random = np.random.default_rng(3)
    logits = (scale * random.standard_normal((1000, 2, 30))).astype(np.float32)
    integers = [random.integers(1, 30, (2, 150)), np.array([1000, 700]), np.array([150, 101])]
    agree(*ctc_both(logits, integers), tolerance=1e-5 if scale == 1 else 1e-3)


def test_ctc_passes_over_impossible_classes():
    # Of the alignments of the label 1 with two frames, only (blank, 1) is left.
    log_probs = floats([log(0.5), -inf], [-inf, log(0.25)])
    loss, gradient = with_gradients(lambda x: tenon.ctc_loss(x, [1], 2, 1), log_probs)
    assert_allclose(loss, log(8), rtol=1e-6)
    assert_allclose(gradient, [[-1, 0], [0, -1]], rtol=1e-6)


def test_ctc_of_no_items():
    none = np.zeros(0, np.int64)
    loss = partial(tenon.ctc_loss, np.zeros((4, 0, 3)), none, none, none)
    assert np.isnan(loss().item()) and loss(reduction="sum").item() == 0
    assert loss(reduction="none").shape == (0,)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tenon.l1_loss(X, X[0]), r"l1_loss: target must have the shape \[3, 17, 2\]"),
        (lambda: tenon.l1_loss(LABELS, LABELS), "l1_loss: x must be floating"),
        (lambda: tenon.l1_loss(X, None), "target"),
        (lambda: tenon.huber_loss(X, X.astype("f4")), "huber_loss: target is f32, but x is f64"),
        (lambda: tenon.huber_loss(X, X, delta=0), "delta must be positive"),
        (lambda: tenon.huber_loss(X, X, delta=nan), "delta must be positive"),
        (lambda: tenon.huber_loss(X, X, "batchmean"), "one of"),
        (lambda: tenon.call("kl_div", X, X, reduction="all"), "reduction must be one of"),
        (lambda: getattr(tenon, BCE)(X, X, WEIGHTS), r"weight \[17\] does not broadcast"),
        (lambda: getattr(tenon, BCE)(X[0], X[0], None, X), "pos_weight .* does not broadcast"),
        (lambda: tenon.cross_entropy(X, X[:, 0]), "cross_entropy: floating labels"),
        (lambda: tenon.cross_entropy(X, X, WEIGHTS[:2]), r"class_weights must have shape \[17\]"),
        (lambda: tenon.cross_entropy(X, X, ignore_index=1), "ignore_index"),
        (lambda: tenon.cross_entropy(X, X, label_smoothing=2), "label_smoothing"),
        (lambda: tenon.cross_entropy(X[0, 0, 0], X[0, 0, 0]), "axis of classes"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(tenon.InvalidArgument, match=words):
        call()
