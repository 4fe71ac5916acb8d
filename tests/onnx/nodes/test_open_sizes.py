"""A node whose inputs' sizes are open is optimised once, and is right at other sizes."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
import sweep
import tenon

SIZES = (5, 9, 13, 6, 1, 0, 2, 5)

# A diagonal's stride, and the order in which three operands are multiplied, follow from the sizes.
READ_SIZES = {"Einsum"}


def newest_cases(operator):
    """One for each row with a size that only fed inputs have."""
    for case in {case.number: case for case in reversed(sweep.cases(operator))}.values():
        _, feeds, weights = case.parts()
        _, other_feeds, other_weights = replace(case, n=7).parts()
        if all(np.array_equal(w, other_weights[name]) for name, w in weights.items()) and any(
            x.shape != other_feeds[name].shape for name, x in feeds.items()
        ):
            yield case


def opened(case):
    model, _ = case.model()
    for value in model.graph.input:
        for axis in value.type.tensor_type.shape.dim:
            axis.Clear()
    return model.SerializeToString()


def outcome(model, feeds):
    try:
        return model.run(feeds)
    except tenon.InvalidArgument:
        return None


def faults_of(case):
    file = opened(case)
    model, plain = tenon.load(file, exact_nan=True), tenon.load(file, compile=False)
    for n in SIZES:
        feeds = replace(case, n=n).parts()[1]
        with tenon.Profiler() as profiler:
            results = outcome(model, feeds)
        expected = outcome(plain, feeds)
        if results is None or expected is None:
            if results is not expected:
                yield f"{case}: only one of the two refuses {n}"
            continue
        afresh = tenon.load(file, exact_nan=True).run(feeds)
        for name, right in expected.items():
            if fault := oracles.difference(results[name], right, right.dtype):
                yield f"{case} at {n}, {name}: {fault}"
            if results[name].tobytes() != afresh[name].tobytes():
                yield f"{case} at {n}, {name}: a fresh load gives other bits"
        stages = {row.implementation for row in profiler.preparation()}
        if n == 13 and "optimise" in stages and case.row.operator not in READ_SIZES:
            yield f"{case}: optimised again"


@pytest.mark.parametrize("operator", sweep.OPERATORS)
def test_other_sizes(operator):
    faults = [fault for case in newest_cases(operator) for fault in faults_of(case)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
