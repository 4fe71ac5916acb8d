"""Learning-rate schedules against those of transformers."""

import math

import pytest
import tenon
import torch
from transformers import optimization

PEAK, TOTAL = 3e-4, 20


@pytest.mark.parametrize("warmup", [0, 1, 7])
@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("constant", {}, {}),
        ("linear", {"num_training_steps": TOTAL}, {"decay": "linear"}),
        ("cosine", {"num_training_steps": TOTAL}, {"decay": "cosine"}),
        (
            "cosine_with_min_lr",
            {"num_training_steps": TOTAL, "min_lr": 1e-5},
            {"decay": "cosine", "floor": 1e-5},
        ),
    ],
)
def test_each_step_has_the_rate_of_transformers(name, arguments, options, warmup):
    their_optimizer = torch.optim.SGD([torch.zeros(1)], PEAK)
    make = getattr(optimization, f"get_{name}_schedule_with_warmup")
    theirs = make(their_optimizer, warmup, **arguments)
    schedule = tenon.LearningRateSchedule(PEAK, warmup_steps=warmup, total_steps=TOTAL, **options)
    optimizer = tenon.Sgd({"w": tenon.zeros(1)}, 1)
    for _ in range(TOTAL + 1):
        optimizer.learning_rate = schedule(optimizer.steps)
        assert optimizer.learning_rate == pytest.approx(theirs.get_last_lr()[0], 1e-12, 1e-20)
        optimizer.step({"w": tenon.ones(1)})
        their_optimizer.step()
        theirs.step()


@pytest.mark.parametrize("decay", ["linear", "cosine"])
def test_the_rate_stays_at_its_floor(decay):
    schedule = tenon.LearningRateSchedule(1, warmup_steps=2, decay=decay, total_steps=4, floor=0.5)
    assert [schedule(step) for step in (0, 1, 2, 3, 4, 5, 2**62)] == [0, 0.5, 1, 0.75, *[0.5] * 3]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"peak": math.nan}, "peak"),
        ({"peak": -1}, "peak"),
        ({"floor": 2}, "floor"),
        ({"warmup_steps": -1}, "warmup_steps"),
        ({"warmup_steps": 0.1}, "warmup_steps"),
        ({"decay": "cosine"}, "total_steps"),
        ({"decay": "linear", "warmup_steps": 5, "total_steps": 5}, "total_steps"),
        ({"decay": "step"}, "one of"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(tenon.InvalidArgument, match=words):
        tenon.LearningRateSchedule(**{"peak": 1} | options)


def test_a_negative_step_is_refused():
    with pytest.raises(tenon.InvalidArgument, match="step must be 0 or more"):
        tenon.LearningRateSchedule(1)(-1)
