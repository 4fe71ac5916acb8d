"""The rows for sorting, statistics, indexing, signals and linear algebra."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import tenon
import torch
from torch import linalg, view_as_complex, view_as_real

from benchmarks.calls.arrays import LONG, NARROW, SQUARE
from benchmarks.calls.call import FLOATS, TORCH_DTYPES, Array, Call, Function, indices

REALS = ("f32", "f64")
WIDE_RANGE = Array((262144,), (-100, 100))


def sorting() -> Iterator[Call]:
    for x, axis in ((WIDE_RANGE, 0), (SQUARE, 1), (SQUARE, 0), (NARROW, 1)):
        yield Call(
            f"sort {axis}",
            partial(tenon.sort, axis=axis),
            lambda x, axis=axis: x.sort(dim=axis, stable=True).values,
            [x],
        )
        theirs = partial(torch.argsort, dim=axis, stable=True)
        yield Call(
            f"argsort {axis}", partial(tenon.argsort, axis=axis), theirs, [x], backward=False
        )
        yield Call(
            f"median {axis}",
            partial(tenon.median, axes=axis),
            lambda x, axis=axis: x.median(axis).values,
            [x],
            backward=False,  # Of equal elements, each library picks its own.
        )
    yield Call("unique", tenon.unique, torch.unique, [WIDE_RANGE], backward=False)
    yield Call(
        "sort and searchsorted",
        lambda table, x: tenon.searchsorted(tenon.sort(table), x),
        lambda table, x: torch.searchsorted(table.sort().values, x),
        [Array((1000,), (-100, 100)), WIDE_RANGE],
        backward=False,
    )
    bins = [Array((262144,), (0, 100))]
    yield Call("bincount", tenon.bincount, torch.bincount, bins, ("u8", "i32", "i64"), False)


def statistics() -> Iterator[Call]:
    for x, axis in ((LONG, 0), (SQUARE, 1), (SQUARE, 0), (NARROW, 1), (NARROW, 0)):
        for name in ("var", "std", "count_nonzero"):
            ours, theirs = getattr(tenon, name), getattr(torch, name)
            has_gradient = name != "count_nonzero"
            yield Call(
                f"{name} {axis}",
                partial(ours, axes=axis),
                partial(theirs, dim=axis),
                [x],
                backward=has_gradient,
            )
        for p in (2, 1, float("inf")) if x is SQUARE else (2,):
            theirs = partial(linalg.vector_norm, ord=p, dim=axis)
            yield Call(f"norm p={p} {axis}", partial(tenon.norm, axes=axis, p=p), theirs, [x])
    yield Call("isclose", tenon.isclose, torch.isclose, [SQUARE, SQUARE], backward=False)
    yield Call("nan_to_num", tenon.nan_to_num, torch.nan_to_num, [SQUARE])


def written(x: Any, index: Any, values: Any) -> Any:
    y = x * 1
    y[index] = values
    return y


def shaping() -> Iterator[Call]:
    yield Call("zeros_like", tenon.zeros_like, torch.zeros_like, [SQUARE], backward=False)
    for dtype in FLOATS:
        kind = TORCH_DTYPES[dtype]
        ours: Function = partial(tenon.eye, 512, dtype=dtype)
        yield Call("eye", ours, partial(torch.eye, 512, dtype=kind), [], [dtype], False)
        ours = partial(tenon.linspace, 0, 1, 262144, dtype=dtype)
        yield Call(
            "linspace", ours, partial(torch.linspace, 0, 1, 262144, dtype=kind), [], [dtype], False
        )
    for axis in (0, 1):
        yield Call(
            f"roll {axis}",
            partial(tenon.roll, shifts=7, axes=axis),
            partial(torch.roll, shifts=7, dims=axis),
            [SQUARE],
        )
        yield Call(
            f"repeat {axis}",
            partial(tenon.repeat, repeats=3, axis=axis),
            partial(torch.repeat_interleave, repeats=3, dim=axis),
            [SQUARE],
        )
    yield Call("repeat", lambda x: tenon.repeat(x, 2), lambda x: x.repeat_interleave(2), [LONG])
    yield Call("diag_embed", tenon.diag_embed, torch.diag_embed, [Array((64, 64))])
    yield Call("trace", tenon.trace, torch.trace, [SQUARE])
    yield Call("outer", tenon.outer, torch.outer, [Array((512,))] * 2)
    yield Call(
        "tensordot",
        tenon.tensordot,
        torch.tensordot,
        [Array((128, 16, 16)), Array((16, 16, 128))],
        FLOATS,
    )


def indexing() -> Iterator[Call]:
    mask, rows = Array((512, 512), dtype="bool"), indices(512, 256)
    many = indices(512, 65536)
    cases: dict[str, tuple[Function, list[Array]]] = {
        "x[mask]": (lambda x, mask: x[mask], [mask]),
        "x[rows]": (lambda x, rows: x[rows], [rows]),
        "x[:, columns]": (lambda x, columns: x[:, columns], [rows]),
        "x[rows, columns]": (lambda x, rows, columns: x[rows, columns], [many, many]),
        "x[mask] = 1": (lambda x, mask: written(x, mask, 1), [mask]),
        "x[mask] = values": (lambda x, mask: written(x, mask, x[mask]), [mask]),
        "x[rows] = 1": (lambda x, rows: written(x, rows, 1), [rows]),
        "x[:, columns] = 1": (lambda x, columns: written(x, (slice(None), columns), 1), [rows]),
        "x[:, 64:] = values": (
            lambda x: written(x, (slice(None), slice(64, None)), x[:, :-64]),
            [],
        ),
    }
    for name, (function, arrays) in cases.items():
        yield Call(name, function, function, [SQUARE, *arrays], ("f32", "f64", "bf16", "u8", "i64"))


def signals() -> Iterator[Call]:
    for x in (SQUARE, Array((600, 400)), LONG):
        yield Call("rfft", tenon.rfft, lambda x: view_as_real(torch.fft.rfft(x)), [x], REALS)
    yield Call(
        "irfft",
        tenon.irfft,
        lambda x: torch.fft.irfft(view_as_complex(x)),
        [Array((512, 257, 2))],
        REALS,
    )
    yield Call(
        "stft",
        lambda x, window: tenon.stft(x, 400, 160, window),
        lambda x, window: view_as_real(torch.stft(x, 400, 160, window=window, return_complex=True)),
        [Array((160000,)), Array((400,))],
        REALS,
    )


def draws() -> Iterator[Call]:
    chances = Array((512, 512), (0.1, 0.9))
    yield Call(
        "bernoulli",
        partial(tenon.bernoulli, seed=1),
        torch.bernoulli,
        [chances],
        FLOATS,
        False,
        True,
    )
    for count, replacement in ((1, False), (64, False), (64, True)):
        yield Call(
            f"multinomial {count} replacement={replacement}",
            partial(tenon.multinomial, count=count, seed=1, replacement=replacement),
            partial(torch.multinomial, num_samples=count, replacement=replacement),
            [Array((16384 // count, 128), (0.1, 0.9))],
            REALS,
            False,
            True,
        )
    for name in ("kaiming_uniform", "xavier_normal"):
        fill = getattr(torch.nn.init, f"{name}_")
        ours = partial(getattr(tenon, name), (512, 512), 1)
        yield Call(
            name, ours, lambda fill=fill: fill(torch.empty(512, 512)), [], ["f32"], False, True
        )


def definite(library: Any, function: Function) -> Function:
    """Calls `function` on a symmetric matrix near the identity, which both libraries make alike."""

    def call(x: Any) -> Any:
        size = x.shape[-1]
        return function((x + x.mT) * (0.02 / size**0.5) + library.eye(size, dtype=x.dtype))

    return call


def linear_algebra() -> Iterator[Call]:
    for x in (Array((256, 256)), Array((64, 32, 32)), Array((4096, 3, 3))):
        for name in ("inv", "det", "cholesky", "eigvalsh", "svdvals"):
            ours, theirs = (
                definite(tenon, getattr(tenon, name)),
                definite(torch, getattr(linalg, name)),
            )
            yield Call(name, ours, theirs, [x], REALS, "vals" not in name)
        # Of each factorisation, a part whose signs are not open.
        for name, part in (("slogdet", 1), ("qr", 1), ("eigh", 0), ("svd", 1)):
            ours, theirs = (
                definite(
                    library,
                    lambda a, name=name, part=part, module=module: getattr(module, name)(a)[part],
                )
                for library, module in ((tenon, tenon), (torch, linalg))
            )
            yield Call(name, ours, theirs, [x], REALS, name == "slogdet")
        ours, theirs = (
            definite(tenon, lambda a: tenon.solve(a, a[..., :2])),
            definite(torch, lambda a: linalg.solve(a, a[..., :2])),
        )
        yield Call("solve", ours, theirs, [x], REALS, False)


def calls() -> Iterator[Call]:
    for family in (sorting, statistics, shaping, indexing, signals, draws, linear_algebra):
        yield from family()
