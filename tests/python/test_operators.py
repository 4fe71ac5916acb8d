import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import tenon
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal


def test_every_operator_of_the_headers_is_bound_and_documented():
    headers = Path(__file__).parents[2].glob("include/tenon/ops/*.hpp")
    text = "".join(header.read_text() for header in headers)
    names = set(re.findall(r"^TENON_API [^(]*?(\w+)\(", text, re.MULTILINE))
    assert len(names) > 150
    assert names <= set(tenon.__all__)
    assert [name for name in names if not inspect.getdoc(getattr(tenon, name))] == []
    assert len(tenon.__all__) == len(set(tenon.__all__))


IMAGE = (2, 4, 9, 8)
HEADS = (2, 3, 5, 4)

# One case for each kind of parameter and result; the C++ suite covers the operators themselves.
CASES = {
    "conv": (
        [IMAGE, (6, 2, 3, 3), (6,)],
        lambda x, w, b: tenon.conv(x, w, b, stride=(2, 1), padding=1, groups=2),
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), 1, groups=2),
    ),
    "deconv": (
        [IMAGE, (4, 3, 3, 3)],
        lambda x, w: tenon.deconv(x, w, stride=2, output_padding=[1, 0]),
        lambda x, w: F.conv_transpose2d(x, w, stride=2, output_padding=(1, 0)),
    ),
    "max_pool": (
        [IMAGE],
        lambda x: tenon.max_pool_with_indices(x, 2, ceil_mode=True),
        lambda x: F.max_pool2d(x, 2, ceil_mode=True, return_indices=True),
    ),
    "layer_norm": ([IMAGE], tenon.layer_norm, lambda x: F.layer_norm(x, (8,))),
    "hard_sigmoid": ([IMAGE], tenon.hard_sigmoid, F.hardsigmoid),
    "clip": ([IMAGE], lambda x: tenon.clip(x, max=0.5), lambda x: x.clamp(max=0.5)),
    "sum": ([IMAGE], lambda x: tenon.sum(x, -1, keep_dims=True), lambda x: x.sum(-1, True)),
    "mean": ([IMAGE], lambda x: tenon.mean(x, axes=None), torch.mean),
    "resize": (
        [IMAGE],
        lambda x: tenon.resize(x, scale=2, mode="linear", coordinates="align_corners"),
        lambda x: F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
    ),
    "pad": (
        [IMAGE],
        lambda x: tenon.pad(x, np.array([1, 2]), mode="reflect"),
        lambda x: F.pad(x, (2, 2, 1, 1), "reflect"),
    ),
    "attention": (
        [HEADS] * 3,
        lambda *x: tenon.attention(*x, causal=True, scale=0.3),
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=True, scale=0.3),
    ),
    "einsum": ([(2, 3), (3, 4)], lambda *x: tenon.einsum("ij,jk->ik", x), torch.matmul),
    "split": ([IMAGE], lambda x: tenon.split(x, [1, 3], axis=1), lambda x: x.split([1, 3], 1)),
    "top_k": ([IMAGE], lambda x: tenon.top_k(x, 3, largest=False), lambda x: x.topk(3, -1, False)),
    "where": (
        [IMAGE],
        lambda x: tenon.where(tenon.greater(x, 0), x, -1),
        lambda x: torch.where(x > 0, x, -1),
    ),
    "cross_entropy": (
        [(3, 4)],
        lambda x: tenon.cross_entropy(x, [0, 3, 1], label_smoothing=0.1, reduction="sum"),
        lambda x: F.cross_entropy(x, torch.tensor([0, 3, 1]), label_smoothing=0.1, reduction="sum"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_keywords_reach_the_operator(normal, name):
    shapes, ours, theirs = CASES[name]
    arrays = [normal(*shape) for shape in shapes]
    results, expected = ours(*arrays), theirs(*map(torch.from_numpy, arrays))
    if isinstance(results, tenon.NDArray):
        results, expected = [results], [expected]
    for result, wanted in zip(results, expected, strict=True):
        assert_allclose(result.numpy(), wanted.numpy(), atol=2e-5, strict=True)


def test_nested_options_and_results_are_flat(normal):
    x, weights = normal(4, 2, 3), (normal(1, 20, 3), normal(1, 20, 5))
    whole, first = tenon.lstm(x, *weights), tenon.lstm(x[:2], *weights)
    rest = tenon.lstm(x[2:], *weights, initial_hidden=first.hidden, initial_cell=first.cell)
    assert_allclose(rest.y, whole.y[2:], atol=1e-5)


def test_requests(normal):
    a = normal(3, 4)
    total = np.ones((3, 4), np.float32)
    tenon.relu(a, out=total, request="add")
    tenon.relu(a, out=total, request="skip")
    assert_allclose(total, 1 + np.maximum(a, 0))
    x = tenon.array(a)
    assert tenon.relu(x, request="in_place").shares_storage(x)
    assert_array_equal(x, np.maximum(a, 0))


def test_in_place_never_changes_a_copy_in_silence(normal):
    with pytest.raises(tenon.InvalidArgument, match="read-only"):
        tenon.relu(normal(4)[::-1], request="in_place")


def test_each_of_several_results_has_its_own_request(normal):
    x, weight, dy = normal(5, 3), normal(2, 3), normal(5, 2)
    total = tenon.ones((2, 3))
    gradients = tenon.linear_backward(
        dy, x, weight, out=(None, total, None), request=("skip", "add", "write")
    )
    assert gradients.x is None
    assert_allclose(total, 1 + dy.T @ x, atol=1e-5)
    assert_allclose(gradients.bias, dy.sum(0), atol=1e-5)


def test_running_statistics_are_written_where_they_lie(normal):
    x, mean, variance = normal(8, 3), np.zeros(3, "f4"), np.ones(3, "f4")
    tenon.batch_norm_training(x, running_mean=mean, running_variance=variance, momentum=1)
    assert_allclose(mean, x.mean(0), atol=1e-6)
    with pytest.raises(tenon.InvalidArgument, match=r"running_mean.*negative stride"):
        tenon.batch_norm_training(x, running_mean=mean[::-1], running_variance=variance)


def test_dropout_draws_from_the_generator():
    generator, x = tenon.Generator(3), tenon.ones(1000)
    y = tenon.dropout(x, 0.5, generator)
    assert generator.draws == 1 and set(y.tolist()) == {0, 2}
    assert tenon.dropout_backward(x, 0.5, tenon.Generator(3)).tolist() == y.tolist()


def test_attention_drops_the_weights_that_dropout_would(normal):
    query, key, value, dy = (normal(2, 3, 20, 8) for _ in range(4))
    factors = tenon.dropout(tenon.ones((2, 3, 20, 20)), 0.25, tenon.Generator(3)).numpy()
    tensors = [torch.tensor(x, requires_grad=True) for x in (query, key, value)]
    weights = (tensors[0] @ tensors[1].mT * 0.3).softmax(-1) * torch.tensor(factors)
    expected = weights @ tensors[2]
    expected.backward(torch.tensor(dy))

    generator, options = tenon.Generator(3), {"scale": 0.3, "dropout": 0.25}
    gradients = tenon.attention_backward(dy, query, key, value, generator=generator, **options)
    y = tenon.attention(query, key, value, generator=generator, **options)
    assert generator.draws == 1
    assert_allclose(y, expected.detach(), atol=1e-5)
    for gradient, tensor in zip(gradients, tensors, strict=True):
        assert_allclose(gradient, tensor.grad, atol=1e-5)
    with pytest.raises(tenon.InvalidArgument, match=r"generator.*Generator"):
        tenon.attention(query, key, value, dropout=0.25)


def test_operators_by_name(normal):
    x, weight = normal(*IMAGE), normal(2, 4, 3, 3)
    (y,) = tenon.call("conv", x, weight, None, stride=(2, 2))
    assert_array_equal(y, tenon.conv(x, weight, stride=2))
    expected = 2 * y
    tenon.call("conv", x, weight, stride=[2, 2], out=y, request="add")
    assert_allclose(y, expected, atol=1e-5)
    info = tenon.operator_info("conv")
    assert info in tenon.operators() and info.differentiable
    assert info.attributes["groups"] == 1 and "reference" in info.backends
    assert_array_equal(tenon.call("conv", x, weight, **info.attributes)[0], tenon.conv(x, weight))


X = np.ones((1, 3, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tenon.conv(X, X[:, :2]), "conv: .*channels"),
        (lambda: tenon.conv(X, X, stride=1.5), "conv: stride must be an integer"),
        (lambda: tenon.conv(X, X, groups=2**64), "groups must be an integer of 64 bits"),
        (lambda: tenon.conv(X, "weight"), "conv: weight: "),
        (lambda: tenon.relu(None), "relu"),
        (lambda: tenon.add(X, None), "add|undefined"),
        (lambda: tenon.pad(X, 1, mode="mirror"), "one of 'constant', 'reflect'"),
        (lambda: tenon.relu(X, request="sum"), "request must be one of"),
        (lambda: tenon.relu(X, out=1.0), "no memory to share"),
        (lambda: tenon.top_k(X, 1, out=X), "a sequence of 2"),
        (lambda: tenon.dropout(X, 0.5, 1), "Generator"),
        (lambda: tenon.call("convolution", X), "convolution"),
        (lambda: tenon.call("softmax", X, axes=1), "axes"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(tenon.InvalidArgument, match=words):
        call()
