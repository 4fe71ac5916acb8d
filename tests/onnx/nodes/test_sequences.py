"""Sequences and optionals inside a graph, held to ONNX Runtime."""

import numpy as np
import oracles
import pytest
import tenon
from onnx import parser

LOOP = """
    none = SequenceEmpty()
    parts = SplitToSequence<keepdims = 0>(x)
    count = SequenceLength(parts)
    all = Loop(count, yes, none) <body = b (int64 i, bool go, seq(float[]) before) => (
        bool more, seq(float[]) after) {
      more = Identity(go)
      row = SequenceAt(parts, i)
      twice = Add(row, row)
      after = SequenceInsert(before, twice)
    }>
    y = ConcatFromSequence<axis = 1, new_axis = 1>(all)"""
GRAPHS = {
    "unbind": """
        parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        a = SequenceAt(parts, zero)
        b = SequenceAt(parts, last)
        y = Mul(a, b)""",
    "edit": """
        n = Neg(x)
        two = SequenceConstruct(x, n)
        r = Relu(x)
        more = SequenceInsert(two, r, last)
        four = SequenceInsert(more, x)
        fewer = SequenceErase(four, zero)
        fewest = SequenceErase(fewer)
        y = ConcatFromSequence<axis = -1>(fewest)""",
    "uneven parts": """
        parts = SplitToSequence<axis = 1>(x, three)
        y = SequenceAt(parts, last)""",
    "listed parts": """
        parts = SplitToSequence<axis = -1>(x, sizes)
        y = SequenceAt(parts, last)""",
    "a position from data": """
        parts = SplitToSequence<axis = 1>(x)
        column = ReduceSum<keepdims = 0>(x, first)
        best = ArgMax<keepdims = 0>(column)
        y = SequenceAt(parts, best)""",
    "across a border": """
        r = Relu(x)
        two = SequenceConstruct(x, r)
        places = NonZero(r)
        found = Cast<to = 1>(places)
        total = ReduceSum(found)
        scaled = Mul(x, total)
        all = SequenceInsert(two, scaled)
        y = ConcatFromSequence<axis = 0>(all)""",
    "loop": LOOP,
    "map": """
        parts = SplitToSequence(x)
        shifted = SequenceMap(parts, x) <body = b (float[] row, float[] all) => (float[] rest) {
          rest = Sub(all, row)
        }>
        y = ConcatFromSequence<axis = 0>(shifted)""",
    "optional": """
        total = ReduceSum<keepdims = 0>(x)
        is_positive = Greater(total, nought)
        maybe = If(is_positive) <
          then_branch = t () => (optional(float[]) some) { r = Relu(x) some = Optional(r) },
          else_branch = f () => (optional(float[]) none) { none = Optional<type = float[]>() }>
        has = OptionalHasElement(maybe)
        y = If(has) <
          then_branch = t () => (float[] a) { a = OptionalGetElement(maybe) },
          else_branch = f () => (float[] b) { b = Neg(x) }>""",
    "an optional sequence": """
        one = SequenceConstruct(x)
        maybe = Optional(one)
        same = Identity(maybe)
        again = OptionalGetElement(same)
        y = SequenceAt(again, zero)""",
}


def model_of(lines, outputs="float[] y"):
    return parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        g (float[n, 4] x) => ({outputs})
        <int64 zero = {{0}}, int64 last = {{-1}}, int64 three = {{3}}, int64[2] sizes = {{1, 3}},
         int64[1] first = {{0}}, bool yes = {{1}}, float nought = {{0}}> {{ {lines} }}""")


OPERATORS = {"OptionalGetElement"} | {
    node.op_type
    for lines in GRAPHS.values()
    for node in model_of(lines).graph.node
    if "Sequence" in node.op_type or "Optional" in node.op_type
}


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
def test_answers(name, is_compiled):
    file = model_of(GRAPHS[name])
    model = tenon.load(file.SerializeToString(), compile=is_compiled)
    for rows, shift in ((3, 1), (5, -1), (1, 1), (3, -1)):
        x = np.random.default_rng(rows).standard_normal((rows, 4), np.float32) + shift
        (right,) = oracles.by_runtime(file, {"x": x})
        assert oracles.difference(model.run({"x": x})["y"], right, right.dtype) is None


@pytest.mark.parametrize("name", ["unbind", "edit", "listed parts", "an optional sequence"])
def test_a_sequence_of_known_length_does_not_cut_the_graph(name):
    drawn = tenon.load(model_of(GRAPHS[name]).SerializeToString()).graphviz({"x": [3, 4]})
    assert drawn.count("digraph") == 1 and "not compiled" not in drawn


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("s = SequenceConstruct(x) y = SequenceAt(s, three)", "position 3 is out of range"),
        ("s = SequenceEmpty() t = SequenceErase(s) y = SequenceAt(t, zero)", "sequence of 0"),
        ("s = SequenceConstruct(x) y = Relu(s)", "needs an array where it has a sequence"),
        ("y = SequenceAt(x, zero)", "must be a sequence"),
        ("o = Optional<type = float[]>() y = OptionalGetElement(o)", "the optional is empty"),
        ("s = SplitToSequence(x, zero) y = SequenceAt(s, zero)", "parts of 0"),
    ],
)
def test_mistakes_are_named(lines, words):
    with pytest.raises(tenon.InvalidArgument, match=words):
        tenon.load(model_of(lines).SerializeToString()).run({"x": np.ones((2, 4), np.float32)})


def test_a_model_that_gives_a_sequence_is_refused_at_load():
    file = model_of("y = SequenceConstruct(x)", "seq(float[]) y").SerializeToString()
    assert tenon.inspect(file).unsupported == ["type sequence"]
