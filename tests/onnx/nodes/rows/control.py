"""If, Loop and Scan. Their graphs declare no more than a file must."""

import numpy as np
from onnx import helper, parser
from table import Any, Fed, N, X, node


def graph(inputs, outputs, *lines):
    """A graph of untyped values, from lines such as "y = Neg(x)"."""
    values = [
        [helper.make_empty_tensor_value_info(name) for name in names.split()]
        for names in (inputs, outputs)
    ]
    return helper.make_graph([parser.parse_node(line) for line in lines], "body", *values)


def loop_body(outputs, *lines):
    return graph("trip go state", f"more {outputs}", "more = Identity(go)", *lines)


def rows():
    for condition in (True, False):
        branches = {
            name: graph("", "a", f"a = Constant<value = float[1] {{{value}}}>()")
            for name, value in (("then_branch", 1), ("else_branch", 2))
        }
        yield node("If", np.array(condition), **branches)
        yield node("If", Fed([condition]), **branches)

    def trips(n, _):
        return Fed(np.array(n))

    go = np.array(True)
    body = loop_body(
        "next counter copy",
        "next = Identity(state)",
        "counter = Identity(trip)",
        "copy = Transpose(state)",
    )
    row = node("Loop", trips, go, Any(2, 4), body=body).giving(3)
    yield row.expect(
        lambda n, _, x: (x, np.arange(n), np.repeat([x.T], n, 0)),
        "with no trip, neither finds the shape",
    )
    row = node("Loop", 5, Fed(False), Any(2, 4), body=body).giving(3)
    yield row.expect(lambda *x: (x[2], np.arange(0), np.repeat([x[2].T], 0, 0)), "as above")
    # With no trip, the body cannot run on what the loop was given.
    body = loop_body("next item", "next = Identity(state)", "item = Gather(x2, trip)")
    yield (
        node("Loop", trips, go, Any(N, 4), body=body)
        .giving(2)
        .expect(lambda *x: (x[2], x[2]), "as above")
    )
    # Nor would this inner loop end.
    inner = graph("i on value", "still same", "still = Identity(on)", "same = Identity(value)")
    body = loop_body("next last", "next = Identity(state)")
    body.node.append(helper.make_node("Loop", ["", "go", "trip"], ["last"], body=inner))
    yield (
        node("Loop", 0, go, X(2), body=body)
        .giving(2)
        .expect(lambda *x: (x[2], np.arange(0)), "as above")
    )

    body = graph("state item", "next copy", "next = Identity(item)", "copy = Identity(state)")
    yield (
        node("Scan", Any(2), Any(N, 2), body=body, num_scan_inputs=1)
        .at(9)
        .giving(2)
        .expect(
            lambda first, x: (np.vstack([first, x])[-1], np.vstack([first, x])[:-1]), "as above"
        )
    )
    backwards = {
        f"scan_{side}_{what}": [1]
        for side in ("input", "output")
        for what in ("axes", "directions")
    }
    yield (
        node("Scan", Any(2), Any(2, N), body=body, num_scan_inputs=1, **backwards)
        .at(9)
        .giving(2)
        .expect(
            lambda first, x: (
                np.column_stack([x, first])[:, 0],
                np.column_stack([x, first])[:, 1:],
            ),
            "as above",
        )
    )
