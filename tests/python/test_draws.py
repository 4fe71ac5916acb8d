"""Initialisers and weighted draws."""

import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    "name", ["kaiming_uniform", "kaiming_normal", "xavier_uniform", "xavier_normal"]
)
def test_initialisers_spread_as_in_pytorch(name):
    shape, generator = (200, 30, 3, 3), tenon.Generator(3)
    ours, theirs = {"gain": 2}, {"gain": 2}
    if "kaiming" in name:
        ours, theirs = {"slope": 0.5, "fan_out": True}, {"a": 0.5, "mode": "fan_out"}
    for mine, right in (({}, {}), (ours, theirs)):
        weight = getattr(tenon, name)(shape, 3, **mine)
        expected = getattr(torch.nn.init, f"{name}_")(torch.empty(shape), **right)
        shares = [0.01, 0.2, 0.5, 0.8, 0.99]
        assert_allclose(
            np.quantile(weight, shares),
            np.quantile(expected.numpy(), shares),
            atol=0.12 * float(expected.std()),
        )
        assert_array_equal(tenon.call(name, shape=shape, seed=3, **mine)[0], weight)
    assert getattr(tenon, name)((0, 0), generator, dtype="bf16").dtype == "bf16"
    assert generator.draws == 1


def test_draws_follow_their_weights():
    weights = np.tile(np.float32([0, 1, 3, 0, 4, 0]), (20000, 1))
    shares = weights[0] / 8
    assert_allclose(tenon.bernoulli(weights / 4, 1).mean(0), weights[0] / 4, atol=0.015)
    many = tenon.multinomial(weights[0], 20000, 1, replacement=True)
    assert_allclose(np.bincount(many, minlength=6) / 20000, shares, atol=0.015)
    distinct = tenon.multinomial(weights, 3, 1)
    assert (tenon.sort(distinct) == [1, 2, 4]).all() and set(many.tolist()) == {1, 2, 4}
    assert_allclose(np.bincount(distinct[:, 0], minlength=6) / 20000, shares, atol=0.015)
    assert_array_equal(tenon.randn_like(weights, 5), tenon.randn(weights.shape, 5))
    assert_array_equal(tenon.rand_like(weights, 5), tenon.rand(weights.shape, 5))
    assert tenon.multinomial(weights[:0], 2, 1).shape == (0, 2)
