"""Every node that Tenon supports gives an oracle's answers, compiled and node by node."""

import re
from pathlib import Path

import numpy as np
import oracles
import pytest
import sweep
import tenon
import test_random
import test_sequences
from onnx import helper

ROOT = Path(__file__).resolve().parents[3]


def faults_of(case):
    model, feeds = case.model()
    try:
        outputs, oracle = oracles.expected(case, model)
    except Exception as error:
        yield f"{case}: no oracle answers: {error!r}"
        return
    has_nan = any(np.isnan(array).any() for array, _ in case.inputs if array is not None)
    for is_compiled in (True, False):
        label = f"{case}, {'compiled' if is_compiled else 'node by node'}"
        try:
            loaded = tenon.load(model.SerializeToString(), compile=is_compiled, exact_nan=has_nan)
            results = loaded.run(feeds)
        except tenon.Error as error:
            yield f"{label}: {error}"
            continue
        for (name, result), (right, dtype) in zip(results.items(), outputs, strict=True):
            if fault := oracles.difference(result, right, dtype, case.row.noise):
                yield f"{label}, {name} by {oracle}: {fault}"


@pytest.mark.parametrize("operator", sweep.OPERATORS)
def test_answers(operator):
    faults = [fault for case in sweep.cases(operator) for fault in faults_of(case)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


def supported_operators():
    """Those with an importer, and those that the manual lists, some of which run as functions."""
    files = (path.read_text() for path in (ROOT / "src/onnx/operators").glob("*.cpp"))
    sources = "".join(text.partition("constexpr Operator ")[2] for text in files)
    manual = (ROOT / "docs/onnx-operators.md").read_text().partition("## Supported")[2]
    imported = re.findall(r'^    \{"([\w.]+)",', sources, re.MULTILINE)
    return {*imported, *re.findall(r"^\| (\w+) \| \d", manual, re.MULTILINE)}


def test_every_operator_has_a_row():
    assert supported_operators() == {
        *sweep.OPERATORS,
        *test_random.OPERATORS,
        *test_sequences.OPERATORS,
    }


def test_every_row_has_a_case():
    assert [row for row in sweep.ROWS if not any(sweep.cases_of(row, 0))] == []


def is_refused(operator, opset):
    model = sweep.model_of([helper.make_node(operator, [], ["y"])], {}, {}, ["y"], opset)
    return bool(tenon.inspect(model.SerializeToString()).unsupported)


@pytest.mark.parametrize("operator", [name for name in sweep.OPERATORS if sweep.SCHEMAS[name]])
def test_rows_cover_every_version_and_dtype(operator):
    cases = sweep.cases(operator)
    opsets = {case.opset for case in cases}
    dtypes = {
        case.inputs[0][0].dtype for case in cases if case.inputs and case.row.inputs[0] is not None
    }
    for in_force, schema in sweep.versions_of(operator):
        assert opsets & set(in_force) or is_refused(operator, in_force[0]), f"no row for {in_force}"
        if schema.inputs:
            assert dtypes >= set(sweep.allowed_dtypes(schema, 0))
