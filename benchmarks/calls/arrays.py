"""The rows for elementwise operators, reductions and moving elements."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import tenon
import torch
import torch.nn.functional as F

from benchmarks.calls.call import DTYPES, FLOATS, TORCH_DTYPES, Array, Call, Function, indices

SQUARE = Array((512, 512))
TRANSPOSED = Array((512, 512), layout="transposed")
NARROW = Array((65536, 4))
LONG = Array((262144,))
IMAGES = Array((4, 16, 64, 64))

# Where PyTorch's name is not Tenon's.
EQUIVALENTS: dict[str, Function] = {
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "hard_sigmoid": F.hardsigmoid,
    "hard_swish": F.hardswish,
    "is_nan": torch.isnan,
    "is_inf": torch.isinf,
    "equal": torch.eq,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "divide": lambda a, b: torch.div(
        a, b, rounding_mode=None if a.is_floating_point() else "trunc"
    ),
    "max": torch.amax,
    "min": torch.amin,
}
DOMAINS = {
    **dict.fromkeys(["log", "sqrt", "reciprocal", "pow", "divide", "fmod", "remainder"], (0.5, 2)),
    **dict.fromkeys(["asin", "acos", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(["log1p", "log2", "log10", "rsqrt", "floor_divide"], (0.5, 2)),
    "acosh": (1.5, 4),
    "prod": (0.999, 1.001),
}


def equivalent(name: str) -> Function:
    function: Function = EQUIVALENTS.get(name) or getattr(F, name, None) or getattr(torch, name)
    return function


def elementwise() -> Iterator[Call]:
    """Each operator of the table that takes nothing but x, or a and b, and numbers."""
    numbers = {"slope", "alpha", "beta"}
    for op in tenon.operators():
        plain = op.inputs in (["x"], ["a", "b"]) and set(op.attributes) <= numbers
        if plain and op.outputs == ["y"] and op.name not in ("matmul", "squared_norm"):
            array = Array((256, 512), DOMAINS.get(op.name, (-2, 2)))
            arrays = [array] * len(op.inputs)
            yield Call(op.name, getattr(tenon, op.name), equivalent(op.name), arrays)
    yield Call("clip", lambda x: tenon.clip(x, 1, 3), lambda x: x.clamp(1, 3), [SQUARE])
    yield Call("pow 2", lambda x: x**2, lambda x: x**2, [SQUARE])
    yield Call("where", tenon.where, torch.where, [Array((512, 512), dtype="bool"), SQUARE, SQUARE])
    yield Call("add_n", lambda *x: tenon.add_n(x), lambda a, b, c: a + b + c, [SQUARE] * 3)
    yield Call(
        "prelu",
        lambda x, slope: tenon.prelu(x, slope.reshape(16, 1, 1)),
        F.prelu,
        [IMAGES, Array((16,))],
    )
    for arrays in (
        [SQUARE, Array(())],
        [SQUARE, Array((512,))],
        [SQUARE, Array((512, 1))],
        [Array((512, 1)), Array((512,))],
        [SQUARE, TRANSPOSED],
        [NARROW, Array((4,))],
        [NARROW, Array((65536, 1))],
        [Array((1, 3, 256, 256), layout="channels-last"), Array((3, 1, 1))],
    ):
        yield Call("multiply", tenon.multiply, torch.mul, arrays)


def reductions() -> Iterator[Call]:
    cases = [(LONG, 0), (SQUARE, 0), (SQUARE, 1), (NARROW, 0), (NARROW, 1), (IMAGES, 1)]
    names = ["sum", "mean", "prod", "max", "min", "logsumexp", "any", "all", "argmax", "argmin"]
    for name in names:
        for shaped, axis in cases:
            ours = partial(getattr(tenon, name), axes=axis)
            array = Array(shaped.shape, DOMAINS.get(name, (-2, 2)))
            yield Call(f"{name} axis {axis}", ours, partial(equivalent(name), dim=axis), [array])
    for name in ("softmax", "log_softmax", "cumsum", "logcumsumexp"):
        for array, axis in cases:
            ours = partial(getattr(tenon, name), axis=axis)
            yield Call(f"{name} axis {axis}", ours, partial(equivalent(name), dim=axis), [array])
    for shaped, axis in cases[1:]:
        ours = partial(tenon.cumprod, axis=axis)
        near_one = Array(shaped.shape, (0.99, 1.01))
        yield Call(f"cumprod axis {axis}", ours, partial(torch.cumprod, dim=axis), [near_one])
    as_words = partial(tenon.bitcast, dtype="i32")
    yield Call(
        "bitcast", as_words, lambda x: x.view(torch.int32).clone(), [SQUARE], ("f32",), False
    )
    for shape in ((3000, 400, 1), (64, 4096, 1), (64, 1009, 1), (1, 2**18, 1)):
        yield Call(
            "dft",
            partial(tenon.dft, onesided=True),
            lambda x: torch.view_as_real(torch.fft.rfft(x[..., 0])),
            [Array(shape)],
            ("f32", "f64"),
        )
    for array, k in ((SQUARE, 5), (SQUARE, 256), (LONG, 50), (NARROW, 2)):
        yield Call(
            f"top_k {k}",
            partial(lambda k, x: tenon.top_k(x, k)[0], k),
            partial(lambda k, x: x.topk(k)[0], k),
            [array],
            backward=False,  # Which of several equal elements wins is left open.
        )


def copies() -> Iterator[Call]:
    for dtype in DTYPES:
        yield Call(
            f"cast to {dtype} of",
            partial(tenon.NDArray.astype, dtype=dtype),
            partial(torch.Tensor.to, dtype=TORCH_DTYPES[dtype], copy=True),
            [Array((512, 512), (0, 100))],
            backward=False,
        )
    for array in (
        TRANSPOSED,
        Array((4, 65536), layout="transposed"),
        Array((65536, 4), layout="transposed"),
        Array((1, 3, 256, 256), layout="channels-last"),
        Array((4, 16, 64, 64), layout="channels-last"),
    ):
        yield Call(
            "copy to row-major",
            lambda x: x.to_layout("row-major"),
            torch.Tensor.contiguous,
            [array],
            backward=False,
        )
    for name, view in {
        "slice of every other": lambda x: x[:, ::2],
        "reshape of the transpose": lambda x: x.T.reshape(-1),
    }.items():
        yield Call(
            name,
            partial(lambda view, x: view(x).copy(), view),
            partial(lambda view, x: view(x).clone(), view),
            [SQUARE],
        )
    yield Call(
        "split in 256 and stack",
        lambda x: tenon.stack(tenon.split_evenly(x, 256)),
        lambda x: torch.stack(x.chunk(256)),
        [SQUARE],
    )
    yield Call(
        "select 128 steps and stack",
        lambda x: tenon.stack([tenon.select(x, 1, step) for step in range(128)]),
        lambda x: torch.stack([x.select(1, step) for step in range(128)]),
        [Array((16, 128, 128))],
        FLOATS,
    )
    for name in ("randn", "rand"):
        yield Call(
            name,
            partial(lambda name, x: getattr(tenon, name)(x.shape, 1, x.dtype), name),
            getattr(torch, f"{name}_like"),
            [SQUARE],
            FLOATS,
            random=True,
        )


def rearrangements() -> Iterator[Call]:
    def both(name: str, ours: Function, theirs: Function, *arrays: Array) -> Iterator[Call]:
        return (Call(name, ours, theirs, [array]) for array in arrays)

    for array, axis in ((SQUARE, 0), (SQUARE, 1), (NARROW, 1), (Array((65536, 1)), 1)):
        yield Call(
            f"concat axis {axis}",
            partial(lambda axis, *x: tenon.concat(x, axis), axis),
            partial(lambda axis, *x: torch.cat(x, axis), axis),
            [array, array],
        )
    modes: dict[Any, str] = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}
    for mode, theirs in modes.items():
        yield from both(
            f"pad {mode}",
            partial(tenon.pad, padding=(0, 0, 2, 2), mode=mode),
            partial(F.pad, pad=(2, 2, 2, 2), mode=theirs),
            IMAGES,
        )
    yield from both("flip 0", lambda x: tenon.flip(x, 0), lambda x: x.flip(0), SQUARE, NARROW)
    yield from both("flip 1", lambda x: tenon.flip(x, 1), lambda x: x.flip(1), SQUARE, NARROW)
    yield from both("tile", lambda x: tenon.tile(x, (1, 2)), lambda x: x.tile(1, 2), SQUARE, NARROW)
    yield from both("triu", tenon.triu, torch.triu, SQUARE, Array((4096, 8, 8)))
    yield from both(
        "depth_to_space",
        lambda x: tenon.depth_to_space(x, 2, "channels_first"),
        lambda x: F.pixel_shuffle(x, 2),
        IMAGES,
    )
    yield from both(
        "space_to_depth",
        lambda x: tenon.space_to_depth(x, 2, "channels_first"),
        lambda x: F.pixel_unshuffle(x, 2),
        IMAGES,
    )


def indexing() -> Iterator[Call]:
    for array, axis in ((SQUARE, 0), (SQUARE, 1), (NARROW, 0), (LONG, 0)):
        size = array.shape[axis]
        yield Call(
            f"gather axis {axis}",
            partial(tenon.gather, axis=axis),
            partial(lambda axis, x, i: x.index_select(axis, i), axis),
            [array, indices(size, size)],
        )
    for axis in (0, 1):
        yield Call(
            f"gather_elements axis {axis}",
            partial(tenon.gather_elements, axis=axis),
            partial(lambda axis, x, i: x.gather(axis, i), axis),
            [SQUARE, indices(512, 512, 512)],
        )
        yield Call(
            f"scatter_elements add axis {axis}",
            partial(tenon.scatter_elements, axis=axis, reduction="add"),
            partial(lambda axis, x, i, updates: x.scatter_add(axis, i, updates), axis),
            [SQUARE, indices(512, 512, 512), SQUARE],
        )
    pairs = indices(512, 65536, 2)
    yield Call("gather_nd", tenon.gather_nd, lambda x, i: x[i[:, 0], i[:, 1]], [SQUARE, pairs])
    yield Call(
        "scatter_nd add",
        partial(tenon.scatter_nd, reduction="add"),
        lambda x, i, updates: x.index_put((i[:, 0], i[:, 1]), updates, accumulate=True),
        [SQUARE, pairs, Array((65536,))],
    )
    yield Call(
        "one_hot",
        lambda i: tenon.one_hot(i, 64, dtype="i64"),
        lambda i: F.one_hot(i, 64),
        [indices(64, 4096)],
        ["i64"],
    )
    yield Call("nonzero", tenon.nonzero, lambda x: x.nonzero().T, [SQUARE])


def calls() -> Iterator[Call]:
    for rows in (elementwise, reductions, copies, rearrangements, indexing):
        yield from rows()
