"""Values that change on their way between Python and the library, if no one takes care."""

import collections

import numpy as np
import pytest
import tenon

ODD = 2**53 + 1


def test_integers_keep_every_digit():
    x = tenon.full(1, ODD, "i64")
    assert (x + 2 * ODD).tolist() == [3 * ODD]
    assert tenon.arange(ODD, ODD + 2, dtype="i64").tolist() == [ODD, ODD + 1]
    assert (tenon.ones(1, "f64") * ODD).tolist() == [float(ODD)]
    assert tenon.pad(x, 1, value=ODD + 2).tolist() == [ODD + 2, ODD, ODD + 2]
    assert tenon.clip(x * 2, max=ODD).tolist() == [ODD]
    assert tenon.clip(x, min=ODD + 2, max=2**63 - 1).tolist() == [ODD + 2]


def test_any_byte_but_zero_is_true():
    mask = np.array([0, 255, 255], np.uint8).view(bool)
    assert tenon.sum(mask).item() == 2
    assert tenon.asarray(mask).astype("f32").tolist() == [0, 1, 1]
    assert tenon.array(mask).numpy().view(np.uint8).tolist() == [0, 1, 1]


def test_reading_through_numpy_keeps_a_gradient():
    logits, labels = tenon.zeros((1, 2)).set_requires_grad(), tenon.array([1])
    loss = tenon.cross_entropy(logits, labels)
    assert np.asarray(labels).tolist() == [1]
    assert loss.detach().numpy() == pytest.approx(np.log(2))
    assert tenon.grad(loss, [logits], keep_graph=True)[0].tolist() == [[0.5, -0.5]]
    np.asarray(labels)[0] = 0
    with pytest.raises(tenon.InvalidArgument, match="overwritten"):
        tenon.grad(loss, [logits])


def test_each_program_keeps_the_form_of_its_result():
    pair = collections.namedtuple("Pair", "a b")
    forms = {1: lambda x: x, 2: lambda x: (x, x), 3: lambda x: [x], 4: lambda x: pair(x, x)}
    function = tenon.compile(lambda x: forms[len(x)](x + 1))
    outer = tenon.compile(lambda x: function(x))
    for length in (2, 1, 2, 3, 4, 1, 3, 2, 4):
        x = tenon.ones(length)
        for each in (function, outer):
            assert type(each(x)) is type(forms[length](x))
            assert len(each(x)) == len(forms[length](x))
