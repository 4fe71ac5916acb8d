"""Reductions, softmax, normalisation and losses."""

import numpy as np
from onnx import TensorProto
from table import (
    BF16,
    DTYPES,
    F16,
    F32,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    U32,
    U64,
    Any,
    As,
    N,
    Of,
    W,
    X,
    f32,
    node,
)

BIG = 2**53 + 1


def reduce(operator, x, axes, **attributes):
    """A row with the axes as an attribute, and one with them as an input."""
    since = 13 if operator == "ReduceSum" else 18
    yield node(operator, x, axes=axes, **attributes).at(until=since - 1)
    yield node(operator, x, axes, **attributes).at(since)


def log_sum_exp():
    def right(x, *_):
        return np.logaddexp.reduce(x.astype(F64), axis=1, keepdims=True)

    reason = "ONNX Runtime truncates integers early, and overflows at opset 28"
    for row in reduce("ReduceLogSumExp", X(N, 5), [1]):
        yield row.expect(right, reason)
    for row in reduce("ReduceLogSumExp", X(2, 0), [1]):
        yield row.of(*FLOATS).expect([[-np.inf]] * 2)
    yield node("ReduceLogSumExp", Of([[60000.0, 60000]]), [1]).at(18).expect(right, reason)
    yield node("ReduceLogSumExp", X(N, 3), noop_with_empty_axes=1).at(18).expect(lambda x: x)


def reductions():
    for row in each_reduction():
        lacks_unsigned = row.operator == "ReduceLogSum" and row.dtypes == DTYPES
        if lacks_unsigned:
            yield row.of(U32, U64).never_empty().by_runtime("neither has these dtypes")
        yield row.of(*FLOATS, I32, I64) if lacks_unsigned else row


def each_reduction():
    yield node("ReduceMean", X(2, 0)).of(*FLOATS).expect([[np.nan]], "ONNX Runtime gives 0")
    for name in ["L1", "L2", "LogSum", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]:
        operator = f"Reduce{name}"
        low = 0.5 if name == "LogSum" else -2
        for row in reduce(operator, X(2, N, 4, low=low), [1]):
            yield row.never_empty() if name == "Mean" else row
        yield from reduce(operator, X(N, 2, 4, low=low), [1, 2], keepdims=0)
        yield node(operator, X(2, 3, low=low))
        yield node(operator, X(low=low)).of(F32)
        yield node(operator, X(N, 3, low=low), noop_with_empty_axes=1).at(18)
        yield node(operator, Of([[60000.0, 60000, 0.001, 0.001, -60000]]), [1]).at(18).of(F16)
        yield node(operator, X(5000, low=0.99, high=1.01)).of(*HALVES)
    for operator, function in (("ReduceMax", np.max), ("ReduceMin", np.min)):
        row = node(operator, Any(9, 2), [1], keepdims=0).at(18)
        yield row.expect(lambda x, _, f=function: f(x, 1), "ONNX Runtime drops some NaN")
    for operator, values, right in (
        ("ReduceSum", [BIG, 2], BIG + 2),
        ("ReduceL1", [-BIG, 2], BIG + 2),
        ("ReduceProd", [BIG, 3], 3 * BIG),
        ("ReduceSumSquare", [2**27 + 1], (2**27 + 1) ** 2),
        ("ReduceMean", [BIG, BIG, BIG + 1], BIG),
        ("ReduceMean", [-BIG, -BIG, -BIG - 1], -BIG),
        ("ReduceMean", [2**63 - 1, 2**63 - 3], 2**63 - 2),
    ):
        yield node(operator, Of(values)).of(I64).expect([right], "both compute in a double")


def positions():
    for operator in ("ArgMax", "ArgMin"):
        yield node(operator, X(N, 5), axis=1)
        yield node(operator, X(N, 5), keepdims=0).never_empty()
        yield node(operator, Any(9, 4, nan=False), axis=-1, select_last_index=1).at(12)
        yield node(operator, Of([BIG - 1, BIG, BIG - 1, BIG - 2])).of(I64)
    yield node("TopK", X(N, 5), k=2).at(until=9).giving(2)
    row = node("TopK", X(5, 2), lambda n, _: [n], axis=0).at(10).giving(2)
    yield row.never_empty()
    yield row.of(*FLOATS, I32, I64).at(11)
    for largest in (0, 1):
        yield node("TopK", Any(2, 20, nan=False), [7], largest=largest).at(11).giving(2)
    yield node("CumSum", X(N, 4), 0)
    yield node("CumSum", X(2, N), As(I32, Of(-1)), exclusive=1, reverse=1)
    yield node("CumSum", X(3000, low=0.5, high=1), 0).of(*HALVES)
    yield node("CumSum", Of([BIG, 2]), 0).of(I64)
    for operator in ("Hardmax", "LogSoftmax", "Softmax"):
        yield node(operator, X(N, 3, 4)).at(13)
        yield node(operator, X(2, N, 4), axis=1).at(13)
        yield node(operator, Of([[60000.0, -60000, 60000]])).at(13)
        old = node(operator, X(N, 3, 4)).at(until=12)
        yield old.by_runtime("it has only the meaning of opset 13")


def norms():
    statistics = (W(3), W(3), W(3), W(3, low=0.5))
    yield node("BatchNormalization", X(N, 3, 4), *statistics, epsilon=0.25).at(7)
    row = node("BatchNormalization", X(2, 3), *statistics, epsilon=0.25, is_test=1).at(until=6)
    yield row
    mixed = [As(F32, value) for value in statistics]
    yield node("BatchNormalization", X(2, 3, 4), *mixed).at(15).of(*HALVES)
    training = {"training_mode": 1, "momentum": 0.75}
    yield (
        node("BatchNormalization", X(N, 3, 4), *statistics, **training)
        .at(14)
        .giving(3)
        .never_empty()
    )
    wide = X(4, 3, 4, low=-600, high=600)
    yield node("BatchNormalization", wide, *statistics, **training).at(14).giving(3).of(F16)
    yield node("InstanceNormalization", X(N, 3, 5), W(3), W(3))
    yield node("InstanceNormalization", X(2, 3, N), W(3), W(3), epsilon=0.25)
    yield node("InstanceNormalization", wide, W(3), W(3)).of(F16)
    yield (
        node("GroupNormalization", X(N, 4, 5), W(2), W(2), num_groups=2).at(until=20).never_empty()
    )
    row = node(
        "GroupNormalization", X(N, 4, 5), W(4), W(4), num_groups=2, stash_type=TensorProto.DOUBLE
    )
    yield row.at(21).never_empty()
    row = node("GroupNormalization", X(0, 4, 5), W(4), W(4), num_groups=4)
    yield row.expect(lambda x, *_: x, "its function body fails")
    yield node("GroupNormalization", wide, W(3), W(3), num_groups=1).at(21).of(F16)
    yield node("LayerNormalization", X(N, 3, 4), W(3, 4), W(3, 4), axis=1).giving(3)
    yield node("LayerNormalization", X(2, N), W(N), epsilon=0.25).never_empty()
    yield node("LayerNormalization", X(2, 3, 4), W(4), W(3, 1), axis=1)
    yield node("LayerNormalization", Of([[0, 0, 0, 1]]), Of([60000.0]), Of([-60000.0])).of(F16)
    yield node("LayerNormalization", wide, W(4)).of(F16).giving(3)
    yield node("RMSNormalization", X(N, 3, 4), W(3, 4), axis=1)
    yield node("RMSNormalization", X(2, 3, 4), W(4), axis=1)
    yield node("RMSNormalization", wide, W(4)).of(F16)
    row = node("RMSNormalization", Of([[1e30, -1e30]]), Of([1, 2]), stash_type=TensorProto.DOUBLE)
    yield row.of(F32, BF16).expect([[1, -2]], "both ignore stash_type")
    yield node("LRN", X(N, 5, 2, 2), size=3, alpha=0.5).by_runtime("it rounds alpha / size to f32")
    yield node("LRN", X(1, N, 2, 2, low=-600, high=600), size=5).never_empty()
    for order in (1, 2):
        yield node("LpNormalization", X(N, 4), p=order)
        yield node("LpNormalization", Of([[0, 0], [60000.0, 60000]]), p=order, axis=1)
    yield node("MeanVarianceNormalization", X(2, N, 3, 4))
    yield node("MeanVarianceNormalization", wide, axes=[0, 2]).of(F16)
    yield node("Dropout", Any(N, 4)).at(7)
    yield (
        node("Dropout", Any(N, 4), is_test=1).at(until=6).expect(lambda x: x, "neither has opset 6")
    )
    yield node("Dropout", Any(N, 4), f32(0.5), np.array(False)).at(12).giving(2)


def losses():
    for operator in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        for reduction in ("none", "sum", "mean"):
            labels = As(I64, X(N, low=0, high=1))
            yield node(operator, X(N, 4), labels, reduction=reduction).never_empty()
            row = node(operator, X(0, 4), np.zeros(0, I64), reduction=reduction)
            right = {"none": [], "sum": 0, "mean": np.nan}[reduction]
            yield row.expect(right, "the function body fails, or gives a mean of 0")
            labels = As(I32, Of([[1, -100, 3], [0, 0, 2]]))
            yield node(
                operator, X(2, 4, 3), labels, W(4, low=0.5), ignore_index=-100, reduction=reduction
            )
        yield node(
            operator, X(N, 1, 1), As(I64, X(N, 1, low=0, high=0)), reduction="none"
        ).never_empty()
        many = X(3000, 2, low=-60, high=-30)
        yield node(operator, many, As(I64, X(3000, low=0, high=0.4)), Of([40, 50])).of(*HALVES)
    yield node("SoftmaxCrossEntropyLoss", X(2, 4, 1), [[3], [0]]).giving(2)


def rows():
    for family in (reductions, log_sum_exp, positions, norms, losses):
        yield from family()
