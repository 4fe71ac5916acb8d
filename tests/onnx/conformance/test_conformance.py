"""Each of ONNX's backend tests passes if passing.txt lists it, and is refused if it does not."""

import re

import cases
import pytest
import report

PASSING = set(cases.PASSING.read_text().split())
CASES = cases.all_cases()

# These spell out a softmax and expect more digits than its steps keep, taken one by one.
NEEDS_FUSION = re.compile(r"small_log_probability.*_expanded|attention_4d_causal_fp16_expanded")


def check(name, **options):
    refusal = cases.refusal_of(CASES[name], **options)
    if name in PASSING:
        assert refusal is None
    else:
        assert refusal is not None, "it passes now: run report.py"


@pytest.mark.parametrize("name", CASES)
def test_compiled(name):
    check(name)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name in PASSING and not NEEDS_FUSION.search(name)]
)
def test_uncompiled(name):
    check(name, compile=False)


def test_the_list_and_the_manual_are_current():
    assert CASES.keys() >= PASSING
    assert report.PAGE.read_text() == report.page(CASES, PASSING), "run report.py"
