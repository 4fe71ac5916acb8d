"""The gradients of LSTM and GRU layers against PyTorch's."""

import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn.utils import rnn

# For each of PyTorch's gates, its place among Tenon's.
GATES = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2]}
each_kind = pytest.mark.parametrize("kind", GATES)


def drawn(kind, steps, items, inputs, units, passes):
    """x, the three weights, and the first states."""
    random, width = np.random.default_rng(units), len(GATES[kind]) * units
    weights = [(passes, width, inputs), (passes, width, units), (passes, 2 * width)]
    states = [(passes, items, units)] * (2 if kind == "lstm" else 1)
    arrays = [random.uniform(-1, 1, shape) for shape in [(steps, items, inputs), *weights, *states]]
    for weight in arrays[1:4]:
        weight *= 2 / units**0.5
    return [x.astype(np.float32) for x in arrays]


def in_tenon(kind, lengths, x, weight, recurrent, bias, hidden, cell=None):
    results = getattr(tenon, kind)(
        x,
        weight,
        recurrent,
        bias,
        direction="forward" if weight.shape[0] == 1 else "bidirectional",
        initial_hidden=hidden,
        initial_cell=cell,
        lengths=lengths,
        linear_before_reset=kind == "gru",
    )
    return [y for y in results if y is not None]


def in_pytorch(kind, lengths, x, weight, recurrent, bias, *states):
    passes, _, units = recurrent.shape
    layer = getattr(torch.nn, kind.upper())(x.shape[2], units, bidirectional=passes == 2)
    parameters = {}
    for index, suffix in enumerate(["l0", "l0_reverse"][:passes]):
        parts = [weight[index], recurrent[index], *bias[index].chunk(2)]
        for name, part in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], parts, strict=True):
            reordered = part.unflatten(0, (-1, units))[GATES[kind]].flatten(0, 1)
            parameters[f"{name}_{suffix}"] = reordered
    given = x if lengths is None else rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    arguments = given, states if kind == "lstm" else states[0]
    y, last = torch.func.functional_call(layer.double(), parameters, arguments)
    if lengths is not None:
        y = rnn.pad_packed_sequence(y, total_length=len(x))[0]
    return [y.unflatten(2, (passes, units)).transpose(1, 2), *(last if kind == "lstm" else [last])]


def loss_of(results):
    return sum((y * y * y).sum() for y in results)


def variables_of(arrays):
    return [tenon.array(x).set_requires_grad() for x in arrays]


@each_kind
@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [
        ((200, 8, 20, 64, 1), None),
        ((9, 1, 800, 200, 1), None),  # One row meets several panels at once; terms come in pieces.
        ((1, 3, 40, 130, 2), None),  # The threads share the panels of the input's product.
        ((3, 201, 5, 17, 1), None),  # A thread has more rows than a band.
        ((12, 7, 33, 40, 2), [5, 12, 1, 9, 2, 12, 3]),
    ],
)
def test_gradients_are_those_of_pytorch(kind, sizes, lengths):
    arrays = drawn(kind, *sizes)
    theirs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    expected = in_pytorch(kind, lengths, *theirs)
    expected += torch.autograd.grad(loss_of(expected), theirs)
    ours = variables_of(arrays)
    with tenon.scope(threads=2, strict=True):
        found = in_tenon(kind, lengths, *ours)
        found += tenon.grad(loss_of(found), ours)
    for x, wanted in zip(found, expected, strict=True):
        difference = x.detach().numpy() - wanted.detach().numpy()
        assert np.linalg.norm(difference) < 1e-5 * wanted.detach().norm()


@each_kind
def test_the_steps_run_once_in_each_direction(kind):
    variables = variables_of(drawn(kind, 30, 2, 3, 4, 1))
    with tenon.Profiler() as profiler:
        tenon.grad(in_tenon(kind, None, *variables)[0].sum(), variables)
    calls = [call.op for call in profiler.calls()]
    assert calls.count(f"{kind}_training") == calls.count("recurrent_backward") == 1
    assert kind not in calls and len(calls) < 30
    assert len(tenon.call(kind, *variables[:3])) == len(variables) - 3
    assert tenon.last_call().op == f"{kind}_training"
    with tenon.no_grad():
        in_tenon(kind, None, *variables)
    assert tenon.last_call().op == kind


@each_kind
def test_gradients_inside_a_compiled_function(kind):
    x, *weights = drawn(kind, 5, 3, 4, 17, 2)
    weights = variables_of(weights)

    def gradients(x, lengths):
        return tenon.grad(loss_of(in_tenon(kind, lengths, x, *weights)), weights)

    compiled = tenon.compile(gradients)
    for lengths in ([5, 1, 3], [0, 4, 2]):
        for found, wanted in zip(
            compiled(x, np.array(lengths)), gradients(x, lengths), strict=True
        ):
            assert_allclose(found, wanted, atol=1e-5)


@each_kind
def test_a_step_sees_the_updated_weights(kind):
    arrays = drawn(kind, 4, 2, 3, 20, 2)
    variables = variables_of(arrays)
    optimizer = tenon.Sgd({str(i): x for i, x in enumerate(variables)}, 0.1)
    optimizer.step(tenon.grad(loss_of(in_tenon(kind, None, *variables)), optimizer.parameters))
    fresh = variables_of([x.detach().copy().numpy() for x in variables])
    found, expected = (tenon.grad(loss_of(in_tenon(kind, None, *x)), x) for x in (variables, fresh))
    for x, wanted in zip(found, expected, strict=True):
        assert_array_equal(x, wanted)


@each_kind
def test_each_gradient_can_be_asked_for_alone(kind):
    arrays = drawn(kind, 4, 2, 3, 5, 2)
    variables = variables_of(arrays)
    expected = tenon.grad(loss_of(in_tenon(kind, [4, 2], *variables)), variables)
    for i, variable in enumerate(variables):
        results = in_tenon(kind, [4, 2], *arrays[:i], variable, *arrays[i + 1 :])
        assert_array_equal(tenon.grad(loss_of(results), variable), expected[i])


@each_kind
def test_gradients_pass_batch_first_axes(kind):
    x, *weights = variables_of(drawn(kind, 4, 2, 3, 5, 1)[:4])
    run = getattr(tenon, kind)
    expected = tenon.grad(loss_of([run(x, *weights).y]), [x, *weights])
    y = run(x.swapaxes(0, 1), *weights, batch_first=True).y
    for found, wanted in zip(tenon.grad(loss_of([y]), [x, *weights]), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-6)


@each_kind
@pytest.mark.parametrize(("dtype", "tolerance"), [("f16", 4e-3), ("bf16", 3e-2)])
def test_halves(kind, dtype, tolerance):
    narrow = [tenon.array(x, dtype).set_requires_grad() for x in drawn(kind, 6, 3, 5, 17, 2)]
    wide = [x.detach().astype("f32").set_requires_grad() for x in narrow]
    found, expected = (tenon.grad(in_tenon(kind, None, *x)[0].sum(), x) for x in (narrow, wide))
    for x, wanted in zip(found, expected, strict=True):
        assert x.dtype == dtype
        assert tenon.norm(x.astype("f32") - wanted) < tolerance * tenon.norm(wanted)
