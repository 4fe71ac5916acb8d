"""Fourier transforms, running totals, and other nodes on whole lines and matrices."""

import numpy as np
from onnx import TensorProto, helper
from table import BOOL, DTYPES, F32, F64, FLOATS, I32, I64, Any, As, N, Of, W, X, f32, i32, node


def as_complex(x):
    x = x.astype(F64)
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


def by_numpy(row, function):
    return row.expect(function, "ONNX Runtime's transforms lose digits")


def frames_of(x, step, length):
    return np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::step]


def fourier():
    yield by_numpy(
        node("DFT", X(N, 6, 2)).at(until=19), lambda x: as_pairs(np.fft.fft(as_complex(x)))
    )
    yield by_numpy(
        node("DFT", X(2, N, 1), onesided=1).at(20).never_empty(),
        lambda x: as_pairs(np.fft.rfft(as_complex(x))),
    )
    yield by_numpy(
        node("DFT", X(5, N, 2), 37, 0, inverse=1).at(20),
        lambda x, *_: as_pairs(np.fft.ifft(as_complex(x), 37, 0)),
    )
    yield by_numpy(
        node("DFT", X(N, 5, 2), inverse=1, onesided=1),
        lambda x: np.fft.irfft(as_complex(x))[..., None],
    )
    yield by_numpy(
        node("STFT", X(N, 41, 1), 5, W(20)),
        lambda x, _, window: as_pairs(np.fft.rfft(frames_of(as_complex(x), 5, 20) * window)),
    )
    yield by_numpy(
        node("STFT", X(N, 9, 2), 2, None, 4, onesided=0),
        lambda x, *_: as_pairs(np.fft.fft(frames_of(as_complex(x), 2, 4))),
    )
    yield by_numpy(
        node("STFT", lambda n, _: X(2, 8 + 3 * n), 3, None, 8),
        lambda x, *_: as_pairs(np.fft.rfft(frames_of(x.astype(F64), 3, 8))).astype(F32),
    )
    # The standard forbids one side of a complex signal, but ONNX Runtime gives it.
    yield node("STFT", X(N, 9, 2), 2, None, 4).of(F32).never_empty()
    sizes = [Of(size, is_fed=False) for size in (23, 400, 16000)]
    yield node("MelWeightMatrix", *sizes, f32(20), f32(7600))
    yield node("MelWeightMatrix", 8, 16, 8192, f32(0), f32(4096), output_datatype=11)


def totals():
    yield node("CumProd", X(N, 5), -1)
    yield node("CumProd", X(4, N), 0, exclusive=1, reverse=1)
    yield node("LogCumSumExp", X(N, 5), axis=1)
    yield node("LogCumSumExp", Of([-np.inf, -np.inf, 100, 100, -3, np.inf, np.inf]))


def bits():
    for dtype in DTYPES:
        alike = [other for other in DTYPES if other.itemsize == dtype.itemsize and dtype != BOOL]
        row = node("BitCast", X(N, 4), to=helper.np_dtype_to_tensor_dtype(dtype)).of(*alike)
        if alike and dtype.itemsize != 2:
            yield row.expect(lambda x, dtype=dtype: x.view(dtype))
    # Oracles are given halves in f32, whose bits are others.
    halves = node("BitCast", Of([1, -2]), to=TensorProto.UINT16)
    yield halves.of(np.dtype(np.float16)).expect(np.uint16([0x3C00, 0xC000]))
    yield halves.of(FLOATS[-1]).expect(np.uint16([0x3F80, 0xC000]))
    yield (
        node("BitCast", Of([0x3C00]), to=TensorProto.FLOAT16)
        .of(np.dtype(np.int16), np.dtype(np.uint16))
        .expect(np.float16([1]))
    )
    yield node("BitCast", X(N), to=TensorProto.UINT8).of(BOOL).expect(lambda x: x.view(np.uint8))


def unique_by_numpy(is_sorted, axis):
    def outputs(x):
        y, firsts, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
        ranks = np.argsort(order)
        return np.take(y, order, axis), firsts[order], ranks[inverse.ravel()], counts[order]

    return outputs


def unique():
    for is_sorted in (1, 0):
        row = node("Unique", Any(N, 9), sorted=is_sorted).giving(4)
        yield row.expect(unique_by_numpy(is_sorted, None), "neither takes NaN as one value")
        values = Of([[[1, 0], [1, 1], [1, 0], [0, 1]], [[0, 1], [0, 0], [0, 1], [1, 1]]])
        row = node("Unique", values, sorted=is_sorted, axis=-2).giving(4)
        yield row.expect(unique_by_numpy(is_sorted, 1))
    yield node("Unique", X(N, 4)).of(F32, I64).never_empty()


def matrices():
    exact = "ONNX Runtime eliminates in f32"
    yield node("Det", X(N, 4, 4)).expect(lambda x: np.linalg.det(x.astype(F64)), exact)
    yield node("Det", Of([[0, 1, 2], [0, 3, 4], [0, 5, 6]])).expect(np.float64(0))
    yield node("Det", X(0, 0)).expect(np.float64(1))
    groups = As(I32, X(N, 2, low=0, high=1))
    yield node("GroupedMatMul", X(N, 5), W(4, 5, 3), groups)
    yield node("GroupedMatMul", X(2, 5), W(4, 3, 5), i32([[3], [3]]), W(4, 3), transB=1)


def windows():
    yield node("CausalConvWithState", X(2, 3, N), W(3, 1, 4)).giving(2).never_empty()
    state = X(N, 3, 4)
    options = {"dilation": 2, "activation": "silu"}
    row = node("CausalConvWithState", X(N, 3, 2), W(3, 1, 3), W(3), state, **options)
    yield row.giving(2).at(29)

    yield node("Col2Im", X(N, 12, 9), [4, 5], [2, 3]).of(*FLOATS).never_empty()
    options = {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    yield node("Col2Im", X(2, 8, 12), [4, 5], [2, 2], **options).of(F32)
    yield node("Col2Im", X(1, 4, 18), [3, 4, 3], [2, 2, 1]).of(F32)
    yield node("Col2Im", X(1, 2, 2), [4], [2], strides=[2]).expect(
        lambda x, *_: x.transpose(0, 2, 1).reshape(1, 1, 4), "neither takes every dtype"
    )

    yield node("DeformConv", X(N, 2, 4, 5), W(3, 2, 2, 2), X(N, 8, 3, 4)).never_empty()
    options = {"group": 2, "offset_group": 2, "pads": [1, 0, 1, 2], "strides": [2, 1]}
    given = (X(2, 4, 5, 6), W(6, 2, 3, 2), X(2, 24, 3, 6), W(6), X(2, 12, 3, 6))
    yield node("DeformConv", *given, dilations=[1, 2], **options).of(F32)

    places = np.array([[[[5, 7], [13, 15]]]])
    pool = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield node("MaxUnpool", X(1, 1, 2, 2), places, **pool)
    yield node("MaxUnpool", X(1, 1, 2, 2), places, [1, 1, 5, 5], **pool).of(F32)
    yield node(
        "MaxUnpool",
        X(1, 2, 3),
        [[[0, 1, 4], [5, 7, 9]]],
        kernel_shape=[3],
        strides=[2],
        pads=[1, 1],
    ).of(F32)


def rows():
    for family in (fourier, totals, bits, unique, matrices, windows):
        yield from family()
