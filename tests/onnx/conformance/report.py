"""Runs ONNX's backend tests, and writes passing.txt and the manual's support table from them."""

from collections import Counter, defaultdict

import cases
import onnx

PAGE = cases.ROOT / "docs" / "onnx-operators.md"

INTRODUCTION = """\
# ONNX operators

`python tests/onnx/conformance/report.py` writes this page from the backend tests of onnx
{version}. Every case that does not pass is refused with `Unsupported`, except ten whose expected
outputs are NumPy's random numbers: these run, and are left out here. The cases of sequences and
optionals have those as the model's own inputs or outputs, which Tenon refuses.
[ONNX models](onnx.md) has the rest.
"""

# ONNX's numbers for Tenon's dtypes, and for the narrow integers that it holds in bytes.
DTYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 21, 22, 25, 26}


def _table(heading: list[str], rows: list[list[object]]) -> str:
    lines = [" | ".join(map(str, row)) for row in (heading, ["---"] * len(heading), *rows)]
    return "".join(f"| {line} |\n" for line in lines)


def _has_other_types(case: cases.Case) -> bool:
    values = [*case.model.graph.input, *case.model.graph.output]
    return any(value.type.tensor_type.elem_type not in DTYPES for value in values)


def _operator_of(name: str, case: cases.Case) -> str | None:
    """The operator that a node case is about, unless it is spelled out as its function body."""
    nodes = [node for node in case.model.graph.node if node.op_type != "Constant"]
    nodes = nodes or case.model.graph.node
    if not name.startswith("node/") or "_expanded" in name or len(nodes) != 1:
        return None
    return f"{nodes[0].domain}.{nodes[0].op_type}".lstrip(".")


def page(all_cases: dict[str, cases.Case], passing: set[str]) -> str:
    kinds: dict[str, Counter[bool]] = defaultdict(Counter)
    operators: dict[str, Counter[str]] = defaultdict(Counter)
    for name, case in all_cases.items():
        if cases.is_random(case):
            continue
        kinds[name.partition("/")[0]][name in passing] += 1
        if operator := _operator_of(name, case):
            refusal = "types" if _has_other_types(case) else "other"
            operators[operator]["passed" if name in passing else refusal] += 1
    names = sorted(operators)
    rows = [
        [name, *(operators[name][column] or "" for column in ("passed", "types", "other"))]
        for name in names
        if operators[name]["passed"]
    ]
    sections = [
        INTRODUCTION.format(version=onnx.__version__),
        _table(["Suite", "Pass", "Refused"], [[k, n[True], n[False]] for k, n in kinds.items()]),
        "## Supported\n",
        _table(["Operator", "Pass", "Refused: a type that Tenon lacks", "Refused otherwise"], rows),
        "## Refused in every case\n",
        "".join(f"- {name}\n" for name in names if not operators[name]["passed"]),
    ]
    return "\n".join(sections)


def main() -> None:
    all_cases = cases.all_cases()
    passing = [name for name, case in all_cases.items() if cases.refusal_of(case) is None]
    cases.PASSING.write_text("".join(f"{name}\n" for name in passing))
    PAGE.write_text(page(all_cases, set(passing)))
    print(f"{len(passing)} of {len(all_cases)} cases pass")


if __name__ == "__main__":
    main()
