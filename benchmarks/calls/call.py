"""What a row of the sweep is, and how one is checked and timed."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tenon
import torch

Function = Callable[..., Any]

TORCH_DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}
DTYPES = tuple(TORCH_DTYPES)
FLOATS = DTYPES[:4]

# The most that the norm of the difference may be, as a share of the norm of PyTorch's result.
TOLERANCES = {"f64": 1e-6, "f32": 1e-3, "f16": 2e-2, "bf16": 1e-1}


@dataclass(frozen=True)
class Array:
    """An input. Floats are uniform in `between`, and integers are small and positive."""

    shape: tuple[int, ...]
    between: tuple[float, float] = (-2, 2)
    dtype: str | None = None
    """If it is not the row's. Integers then lie in `between` too."""
    layout: Literal["row-major", "transposed", "channels-last"] = "row-major"
    constant: bool = False
    """No gradient is asked for."""
    step: float = 0
    """Floats are multiples of it, where the libraries could else round to two sides of a jump."""

    def make(self, dtype: str) -> torch.Tensor:
        kind = TORCH_DTYPES[self.dtype or dtype]
        if kind.is_floating_point:
            values = torch.empty(self.shape).uniform_(*self.between)
            if self.step:
                values = (values / self.step).round() * self.step
        elif kind == torch.bool:
            values = torch.rand(self.shape) < 0.5
        else:
            low, high = self.between if self.dtype else (1, 7)
            values = torch.randint(int(low), int(high), self.shape)
        values = values.to(kind)
        if self.layout == "transposed":
            return values.mT.contiguous().mT
        if self.layout == "channels-last":
            return values.movedim(1, -1).contiguous().movedim(-1, 1)
        return values

    def __str__(self) -> str:
        mark = {"row-major": "", "transposed": "T", "channels-last": "L"}[self.layout]
        return "x".join(map(str, self.shape)) + mark or "scalar"


def indices(limit: int, *shape: int) -> Array:
    return Array(shape, (0, limit), "i64")


@dataclass(frozen=True)
class Call:
    """One computation in both libraries, for each dtype that both take."""

    name: str
    ours: Function
    theirs: Function
    arrays: Sequence[Array]
    dtypes: Sequence[str] = DTYPES
    backward: bool = True
    random: bool = False
    """The libraries draw different numbers, so only their mean and spread are compared."""

    def __str__(self) -> str:
        return " ".join([self.name, *map(str, self.arrays)])


@dataclass(frozen=True)
class Result:
    label: str
    ours: float
    """Seconds, as is `theirs`."""
    theirs: float
    kernels: list[tenon.CallReport]
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def on_reference(self) -> bool:
        return any(kernel.backend == "reference" for kernel in self.kernels)


def agrees(ours: tenon.NDArray, theirs: torch.Tensor, dtype: str, random: bool) -> bool:
    if ours.shape != tuple(theirs.shape):
        return False
    found = torch.from_dlpack(ours.detach().astype("f64").contiguous())
    if not theirs.is_floating_point():
        # PyTorch sums small integers in 64 bits, where Tenon keeps the dtype and wraps.
        theirs = theirs.to(TORCH_DTYPES[ours.dtype])
    expected = theirs.detach().double()
    tolerance = TOLERANCES.get(ours.dtype, 0)
    if tolerance:
        largest = torch.finfo(TORCH_DTYPES[ours.dtype]).max  # Beyond it, both overflow.
        found, expected = (each.clamp(-largest, largest) for each in (found, expected))
    if random:
        found, expected = (torch.stack(torch.std_mean(each)) for each in (found, expected))
        tolerance = 0.05
    elif tolerance:
        tolerance = max(tolerance, TOLERANCES.get(dtype, 0))
    return bool((found - expected).norm() <= tolerance * expected.norm())


def race(contestants: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The median time of each. They take turns, at least three unless that takes very long."""
    times: list[list[float]] = [[] for _ in contestants]
    start = time.perf_counter()
    spent = 0.0
    while spent < (seconds if len(times[0]) >= 3 else 8 * seconds):
        for run, taken in zip(contestants, times, strict=True):
            if spent < seconds:
                run()  # Brings its arrays back into the cache.
            before = time.perf_counter()
            run()
            taken.append(time.perf_counter() - before)
        spent = time.perf_counter() - start
    return [statistics.median(taken) for taken in times]


def measure(call: Call, dtype: str, backward: bool, seconds: float) -> Result | None:
    """Checks and times one row, with or without its gradients; None if either library lacks it."""
    torch.manual_seed(0)
    tensors = [array.make(dtype) for array in call.arrays]
    arrays = [tenon.from_dlpack(tensor).copy() for tensor in tensors]
    for i, array in enumerate(call.arrays):
        if array.layout == "transposed":
            arrays[i] = tenon.swap_axes(tenon.array(tensors[i].mT), -1, -2)
        elif array.layout == "channels-last":
            arrays[i] = arrays[i].to_layout("channels-last")
    wanted = [
        i for i, each in enumerate(call.arrays) if backward and not (each.dtype or each.constant)
    ]
    if backward and not wanted:
        return None
    for i in wanted:
        tensors[i].requires_grad_()
        arrays[i].set_requires_grad()
    try:
        y = call.theirs(*tensors)
        if call.ours(*arrays).requires_grad != backward or y.requires_grad != backward:
            return None
        dy = torch.rand(y.shape).to(y.dtype)
        if backward:
            torch.autograd.grad(y, [tensors[i] for i in wanted], dy)
    except (RuntimeError, tenon.InvalidArgument):
        return None
    our_dy = tenon.array(dy)

    def ours() -> list[tenon.NDArray]:
        y = call.ours(*arrays)
        return tenon.grad(y, [arrays[i] for i in wanted], output_gradient=our_dy) if wanted else [y]

    def theirs(given: Sequence[torch.Tensor] = tensors) -> Sequence[torch.Tensor]:
        y = call.theirs(*given)
        return torch.autograd.grad(y, [given[i] for i in wanted], dy) if wanted else [y]

    with tenon.Profiler() as profiler:
        found = ours()
    # Some of PyTorch's kernels sum halves as halves, so its f32 answer counts as well.
    right = any(
        all(agrees(a, b, dtype, call.random) for a, b in zip(found, theirs(given), strict=True))
        for given in (tensors, [t.float() if t.is_floating_point() else t for t in tensors])
    )
    our_time, their_time = race([ours, theirs], seconds)
    return Result(label(call, dtype, backward), our_time, their_time, profiler.calls(), right)


def label(call: Call, dtype: str, backward: bool) -> str:
    return f"{call} {dtype}{' backward' if backward else ''}"
