import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal


def test_gradients_come_in_the_form_of_their_inputs():
    w = tenon.array([1.0, 2.0]).set_requires_grad()
    y = w[1:] * w
    loss = tenon.sum(y)
    # Looking at a result does not count as overwriting it.
    assert (y.numpy().tolist(), loss.item()) == ([2, 4], 6)
    assert tenon.grad(loss, w, keep_graph=True).tolist() == [2, 5]
    assert tenon.grad(y, [w], output_gradient=[0.0, 1.0], keep_graph=True)[0].tolist() == [0, 4]
    totals = {"w": tenon.ones(2)}
    assert list(tenon.grad(loss, {"w": w}, accumulate_into=totals)) == ["w"]
    assert totals["w"].tolist() == [3, 6]


def test_no_grad_ends_with_its_block():
    w = tenon.ones(2).set_requires_grad()
    with pytest.raises(KeyError), tenon.no_grad():
        assert not (w * 2).requires_grad
        raise KeyError
    assert (w * 2).requires_grad and not (w.detach() * 2).requires_grad
    assert not tenon.no_grad()(tenon.exp)(w).requires_grad


def test_a_batch_that_is_overwritten_after_the_forward_pass_does_no_harm():
    w, batch = tenon.ones(2).set_requires_grad(), np.array([3, 4], np.float32)
    loss = tenon.sum(w * batch)
    batch[:] = 0
    assert tenon.grad(loss, w).tolist() == [3, 4]


def step(optimizer, x):
    loss = tenon.mean(tenon.tanh(tenon.linear(x, optimizer.parameters["w"])) ** 2)
    optimizer.step(tenon.grad(loss, optimizer.parameters))


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (tenon.Sgd, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        (tenon.AdamW, torch.optim.AdamW, {}),
    ],
)
def test_optimisers_follow_torch(normal, ours, theirs, options):
    x, start = normal(8, 5), normal(3, 5)
    w, expected = tenon.array(start), torch.tensor(start, requires_grad=True)
    optimizer, reference = ours({"w": w}, 0.1, **options), theirs([expected], 0.1, **options)
    for rate in (0.1, 0.05, 0.02):
        optimizer.learning_rate = reference.param_groups[0]["lr"] = rate
        step(optimizer, x)
        reference.zero_grad()
        (torch.from_numpy(x) @ expected.T).tanh().square().mean().backward()
        reference.step()
    assert optimizer.steps == 3
    assert_allclose(w, expected.detach(), atol=1e-5)
    with pytest.raises(tenon.InvalidArgument, match="NDArray"):
        ours({"w": start}, 0.1)


def test_clipping():
    gradients = {"a": tenon.array([3.0]), "b": tenon.array([-4.0])}
    assert tenon.clip_grad_norm(gradients, 1) == pytest.approx(5)
    tenon.clip_grad_value(gradients, 0.7)
    assert [each.item() for each in gradients.values()] == pytest.approx([0.6, -0.7], 1e-5)


def test_a_run_continues_from_its_checkpoint(tmp_path):
    def begin(seed):
        model = {"w": tenon.randn((3, 5), seed)}
        return model, [tenon.AdamW(model, 0.1)], [tenon.Generator(seed)]

    def advance(model, optimizers, generators):
        step(optimizers[0], tenon.randn((8, 5), generators[0]))
        return model["w"]

    first, second = begin(1), begin(2)
    advance(*first)
    tenon.save_checkpoint(tmp_path / "run", *first, metadata={"epoch": "1"})
    assert tenon.load_checkpoint(tmp_path / "run", *second) == {"epoch": "1"}
    assert_array_equal(advance(*second), advance(*first))
