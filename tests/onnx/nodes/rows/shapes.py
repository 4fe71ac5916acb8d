"""Nodes that move elements or make them."""

import numpy as np
from onnx import helper, numpy_helper
from table import (
    BF16,
    BOOL,
    DTYPES,
    F32,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    INTEGERS,
    Any,
    As,
    Fed,
    N,
    Of,
    X,
    f32,
    i32,
    limits,
    node,
)

END = 2**63 - 1


def views():
    yield node("Identity", Any(N, 9))
    yield node("Shape", Any(N, 2))
    yield node("Shape", Any())
    yield node("Shape", Any(N, 2, 4), start=-2, end=7).at(15)
    yield node("Size", Any(N, 2))
    yield node("Reshape", Any(N, 2, 3), [0, 6])
    yield node("Reshape", Any(N, 2, 3), [3, -1])
    row = node("Reshape", Any(2, 0, 6), [0, 0, 2, -1])
    yield row.expect(lambda x, _: x.reshape(2, 0, 2, 3), "the reference finds no size for -1")
    yield node("Reshape", Any(1, 1), Fed(np.zeros(0, I64)))
    yield node("Reshape", Any(2, N), lambda n, _: [n, 2], allowzero=1).at(14)
    for axis in (0, 2, 3):
        yield node("Flatten", Any(2, N, 4), axis=axis)
    yield node("Flatten", Any(N, 2, 4), axis=-1).at(11)
    yield node("Squeeze", Any(1, N, 1, 2))
    yield node("Squeeze", Any(1, N, 1), axes=[2]).at(until=12)
    yield node("Squeeze", Any(1, N, 1), [-1]).at(13)
    yield node("Squeeze", Any(1, N, 1), np.zeros(0, I64)).at(13).of(F32)
    yield node("Unsqueeze", Any(N, 2), axes=[0, 3]).at(until=12)
    yield node("Unsqueeze", Any(N, 2), [-1, 0]).at(13)
    yield node("Transpose", Any(N, 2, 4))
    yield node("Transpose", Any(N, 2, 4), perm=[1, 2, 0])
    yield node("Expand", Any(N, 1), [2, 1, 4])
    yield node("Expand", Any(1, 4), lambda n, _: [n, 1])
    yield node("Tile", Any(N, 2), [2, 3])
    yield node("Tile", Any(2, 2), lambda n, _: [n, 1])


def parts():
    yield node("Concat", Any(N, 4), Any(2, 4), axis=0)
    yield node("Concat", Any(N, 4), Any(N, 1), Any(N, 0), axis=-1).at(11)
    yield node("Concat", Any(N, 4), axis=0)
    row = node("Concat", Any(0, 0), Any(2, 4), axis=0)
    yield row.expect(lambda _, x: x, "an empty input need not fit, as ONNX Runtime's kernel has it")
    yield node("Split", Any(N, 6), axis=1).at(until=17).giving(3)
    yield node("Split", Any(N, 6), axis=1, split=[2, 0, 4]).at(until=12).giving(3)
    yield node("Split", Any(N, 6), [2, 0, 4], axis=-1).at(13).giving(3)
    yield node("Split", Any(N, 7), axis=1, num_outputs=3).at(18).giving(3)
    yield node("Slice", Any(N, 6), starts=[1, -4], ends=[END, -1]).at(until=9)
    yield node("Slice", Any(N, 6), [1, -4], [END, -1]).at(10)
    yield node("Slice", Any(N, 6), [END, 4], [-END - 1, 0], [0, 1], [-1, -3]).at(10)
    yield node("Slice", Any(2, 6), i32([0]), i32([9]), i32([-1]), i32([4])).at(11)
    yield node("Slice", Any(6), [1], [END], [0], [END]).at(10)
    yield node("Slice", Any(6), [4], [2]).at(10)
    for mode in ("DCR", "CRD"):
        yield node("DepthToSpace", Any(N, 8, 1, 3), blocksize=2, mode=mode).at(11)
        yield node("SpaceToDepth", Any(N, 2, 2, 4), blocksize=2, mode=mode).at(28)
    yield node("DepthToSpace", Any(1, 8, N, 2), blocksize=2)
    yield node("SpaceToDepth", Any(1, N, 2, 4), blocksize=2)
    for upper in (0, 1):
        yield node("Trilu", Any(2, N, 4), upper=upper)
        for diagonal in (-1, 2, 2**62, -(2**62)):
            yield node("Trilu", Any(3, 4), diagonal, upper=upper)


def pads():
    yield node("Pad", X(N, 3), pads=[1, 0, 2, 1], value=1.5).at(until=10)
    yield node("Pad", Any(N, 3), [1, 0, 2, 1]).at(11)
    for position in (0, -2, -3):
        value = Of(lambda dtype, at=position: limits(dtype).take(at, mode="wrap"), is_fed=False)
        yield node("Pad", Any(N, 3), [1, 0, 2, 1], value).at(11)
    yield node("Pad", Any(2), [1, 1], Of(2**53 + 1)).at(11).of(I64)
    row = node("Pad", Any(2, 4), [-1, 2], None, i32([-1])).at(18)
    yield row.expect(
        lambda x, *_: np.pad(x[:, 1:], [(0, 0), (0, 2)]),
        "one cannot crop, the other needs i64 axes",
    )
    for mode, since in (("reflect", 11), ("edge", 11), ("wrap", 19)):
        row = node("Pad", Any(N, 3), [0, 2, 0, 1], mode=mode).at(since)
        yield row.expect(lambda x, _, mode=mode: np.pad(x, [(0, 0), (2, 1)], mode))
    yield node("Pad", X(2, 3), pads=[0, 2, 1, 1], mode="reflect").at(until=10)
    yield node("CenterCropPad", Any(N, 5), [4, 2])
    yield node("CenterCropPad", Any(4, 5), lambda n, _: i32([n]), axes=[-1])


def gathers():
    for indices in (I64, I32):
        yield node("Gather", Any(4, N), As(indices, Of([[0, 3], [2, 2]])))
        yield node("GatherElements", Any(2, 4), As(indices, X(2, N, low=-1, high=1)), axis=1)
    yield node("Gather", Any(2, 4), As(I64, X(N, low=-1, high=1)), axis=-1).at(11)
    yield node("Gather", Any(N, 4), -1, axis=1).at(11)
    yield node("GatherND", Any(4, 4, 2), As(I64, X(N, 2, low=-1, high=1)))
    yield node("GatherND", Any(2, 4, N), [[1], [-1]], batch_dims=1).at(12)
    yield node("GatherND", Any(4, 2), i32([[1], [3]])).at(29)
    yield node("Compress", Any(3, N), As(BOOL, Of([1, 0, 1])), axis=0)
    yield node("Compress", Any(2, 3), As(BOOL, X(N)))
    yield node("NonZero", Any(N, 4))
    yield node("Gather", Any(0, 2), np.zeros(0, I64))
    yield node("Gather", Any(0, 2), As(I64, X(0)))
    yield node("ReverseSequence", Any(4, 3, N), Fed(np.array([1, 4, 2])))
    yield node(
        "ReverseSequence", Any(N, 4), As(I64, X(N, low=0.3, high=1)), batch_axis=0, time_axis=1
    )
    yield node("OneHot", X(N, 2, low=0), 4, f32([-1, 5])).expect(
        lambda x, _, values: values[(x.astype(I64)[..., None] == np.arange(4)).astype(I64)],
        "the reference does not truncate indices",
    )
    yield node("OneHot", As(I64, Of([0, -1, 9, -9])), 3, Any(2), axis=0).at(11)
    yield node("OneHot", As(I64, Of([0, 2])), Of(3), [2**53 + 1, -END])


def scatters():
    def places(n, _):
        return np.array([[1, 0, 3], [2, 3, 0]])[:, :n]

    yield node("Scatter", Any(2, 4), places, Any(2, N), axis=1).expect(
        put_along, "it is deprecated"
    )
    yield node("ScatterElements", Any(2, 4), places, Any(2, N), axis=1)
    yield node("ScatterElements", Any(4), i32([-1, 0]), Any(2))
    yield node("ScatterND", Any(4, 2), lambda n, _: np.array([[3], [0], [1]])[:n], Any(N, 2))
    numbers = (*FLOATS, *INTEGERS)
    for reduction, since in (("add", 16), ("mul", 16), ("min", 18), ("max", 18), ("mean", 29)):
        for operator, at in (("ScatterElements", [1, 1, 3]), ("ScatterND", [[1], [1], [3]])):
            yield node(operator, X(4), at, X(3), reduction=reduction).at(since).of(*numbers)
    for reduction, right in (("add", 2**53 + 4), ("mul", 3 * 2**53 + 3), ("max", 2**53 + 1)):
        for operator, at in (("ScatterElements", [0]), ("ScatterND", [[0]])):
            yield (
                node(operator, Of([2**53 + 1]), at, Of([3]), reduction=reduction)
                .at(18)
                .of(I64)
                .expect([right])
            )
    large = Of([60000.0, 60000, -60000])
    yield node("ScatterND", X(2), [[1]] * 3, large, reduction="add").at(16).of(*HALVES)
    yield node("TensorScatter", Any(2, 2, 4, 3), Any(2, 2, N, 3), Fed(np.array([1, 0])))
    yield node("TensorScatter", Any(2, 4, N), Any(2, 2, N), [3, 1], mode="circular")


def put_along(x, indices, updates):
    y = x.copy()
    np.put_along_axis(y, indices, updates, axis=1)
    return y


def constants():
    for dtype in DTYPES:
        tensor = numpy_helper.from_array(limits(dtype))
        yield node("Constant", value=tensor).at(1 if dtype == F32 else 25)
        last = numpy_helper.from_array(limits(dtype)[-2:-1])
        yield node("ConstantOfShape", lambda n, _: [n, 2], value=last).at(
            20 if dtype == BF16 else 1
        )
        to = helper.np_dtype_to_tensor_dtype(dtype)
        yield node("EyeLike", As(F32, X(N, 4)), dtype=to, k=-1).at(22)
    yield node("Constant", value_int=END).at(12)
    yield node("Constant", value_floats=[0.1, 2]).at(12)
    yield node("ConstantOfShape", Fed(np.zeros(0, I64)))
    yield node("EyeLike", X(N, 4), k=1)
    yield node("Range", Of(2), lambda n, _: Of(2 + 3 * n), Of(3))
    yield node("Range", Of(5), Of(-4), Of(-2))
    yield node("Range", Of(0), Of(0.3), Of(0.1)).of(F64)
    yield node("Range", Of(2040), Of(2064), Of(0.5)).of(*HALVES)
    row = node("Range", Of(2**53 + 1), Of(2**53 + 6), Of(2)).of(I64)
    yield row.expect([2**53 + 1, 2**53 + 3, 2**53 + 5], "both count in a double")


def windows():
    for operator in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield node(operator, Of(10))
        yield node(operator, Of(9), periodic=0)
        yield node(operator, 0)
        yield node(operator, 2)
        yield node(operator, 1, periodic=0).expect([1], "both divide by 0, where PyTorch gives 1")
    yield node("HammingWindow", 1)
    for dtype in FLOATS:
        to = helper.np_dtype_to_tensor_dtype(dtype)
        yield node("HannWindow", 9, periodic=0, output_datatype=to).expect(np.hanning(9))
        yield node("BlackmanWindow", 9, periodic=0, output_datatype=to).expect(np.blackman(9))


def rows():
    for family in (views, parts, pads, gathers, scatters, constants, windows):
        yield from family()
