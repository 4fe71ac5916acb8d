"""Run from the repository's root: python -m pytest benchmarks/training"""

import dataclasses
import math

import numpy as np
import pytest

from benchmarks.training import compare
from benchmarks.training.gpt import Gpt
from benchmarks.training.recurrent import Recurrent
from benchmarks.training.trainers import TRAINERS


@pytest.fixture(scope="module")
def results():
    tiny = Gpt(layers=1, width=128, vocabulary=50, batch=2, length=9)
    return compare.measure(compare.entrants_of(tiny, compare.parse([])), steps=2)


def test_a_small_gpt_trains_as_in_pytorch(results):
    assert compare.disagreements(results) == []
    for figures in results[1:]:
        assert figures.losses[-1] < figures.losses[0]
        assert figures.losses == pytest.approx(results[0].losses, rel=1e-4)
        assert f"| {figures.entrant.label} |" in compare.table(results)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_recurrent_gradients_compare_in_one_order_of_gates(kind, tmp_path):
    tiny = Recurrent(kind, layers=2, hidden=5, steps=4, batch=3)
    tiny.write(tmp_path)
    theirs, ours = (
        TRAINERS[one.library]("", one, tmp_path).first_gradients()
        for one in compare.entrants_of(tiny, compare.parse(["--against", "tenon"]))
    )
    assert set(ours) == set(theirs)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-6)


def test_a_wrong_loss_or_gradient_is_reported(results):
    wrong = dataclasses.replace(
        results[1], losses=[1.1 * loss for loss in results[1].losses], gradient_error=2e-4
    )
    loss, gradient = compare.disagreements([results[0], wrong])
    assert "has loss" in loss and "2.0e-04 of its norm" in gradient


@pytest.mark.parametrize(
    ("small", "error"), [([0.03, 0.045], 0.1), ([0.03, math.nan], math.inf), ([0.03], math.inf)]
)
def test_each_gradient_is_held_to_its_own_norm(tmp_path, small, error):
    np.savez(tmp_path / "expected", large=[30.0, 40.0], small=[0.03, 0.04])
    np.savez(tmp_path / "found", large=[30.0, 40.0], small=small)
    found = compare.gradient_error(tmp_path / "found.npz", tmp_path / "expected.npz")
    assert found == pytest.approx(error)
