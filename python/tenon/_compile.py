"""Functions of arrays that run as fused programs."""

import functools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from tenon import _native
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._registry import ArraySpec
from tenon._types import ArrayLike, Backend, Log, Precision

Result = TypeVar("Result", bound=NDArray | Sequence[NDArray] | None)


@dataclass(frozen=True)
class ProgramInfo:
    outputs: list[ArraySpec]
    steps: int
    """The kernels that a run calls, copies included."""
    arena_bytes: int
    """The working memory of one run."""
    weight_bytes: int


class Compiled(Generic[Result]):
    """What `compile` gives. It is safe from many threads at once."""

    def __init__(self, function: Callable[..., Result], options: Sequence[Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        # The type of each trace's result, which may depend on the shapes, and whether any differ.
        self._kinds: list[type | None] = []
        self._kind: type | None = None
        self._kinds_differ = False
        self._latest = threading.local()
        # The garbage collector cannot see a cycle that passes through the library.
        this = weakref.proxy(self)
        self._compiled = _native.compile(lambda inputs: this._trace(inputs), *options)

    def _trace(self, inputs: list[NDArray]) -> Sequence[NDArray]:
        number = len(self._kinds)
        self._kinds.append(None)
        result: object = self._function(*inputs)
        arrays = [result] if isinstance(result, NDArray) else () if result is None else result
        if not isinstance(arrays, list | tuple) or not all(isinstance(x, NDArray) for x in arrays):
            raise InvalidArgument(
                "a compiled function must return an NDArray, or a tuple or list of them, "
                f"but returned a {type(result).__name__} that is neither"
            )
        kind = NDArray if isinstance(result, NDArray) else type(result)
        self._kinds_differ |= self._kind not in (None, kind)
        self._kinds[number] = self._kind = self._latest.kind = kind
        return arrays

    def __call__(
        self, *inputs: ArrayLike, out: ArrayLike | Sequence[ArrayLike | None] | None = None
    ) -> Result:
        """The function's results: new row-major arrays, or those given in `out`."""
        outputs = [] if out is None else out if isinstance(out, list | tuple) else [out]
        self._latest.kind = None
        arrays = _native.run_compiled(self._compiled, inputs, outputs)
        kind: Any = self._latest.kind or self._kind
        if self._kinds_differ and self._latest.kind is None:
            kind = self._kinds[_native.trace_number(self._compiled, inputs)]
        if kind is type(None):
            return cast(Result, None)
        result = arrays[0] if kind is NDArray else getattr(kind, "_make", kind)(arrays)
        return cast(Result, result)

    def prepare(self, *inputs: ArrayLike) -> ProgramInfo:
        """Builds the program for such inputs ahead of the first call, without running it."""
        outputs, *sizes = _native.prepare_compiled(self._compiled, inputs)
        return ProgramInfo([ArraySpec(*output) for output in outputs], *sizes)

    def graphviz(self, *inputs: ArrayLike) -> str:
        """That program's steps and their kernels, as Graphviz text."""
        return _native.graphviz_compiled(self._compiled, inputs)

    @property
    def programs(self) -> int:
        """The number of programs that are kept now."""
        return self._compiled.programs()


def listed(open_axes: object) -> tuple[list[Any], list[Any]]:
    """The input and the axis of each open axis."""
    if not isinstance(open_axes, Mapping | None):
        raise InvalidArgument(f"compile: open_axes must be a dict, but is {open_axes!r}")
    pairs = [
        (position, axis)
        for position, axes in (open_axes or {}).items()
        for axis in (axes if isinstance(axes, Sequence) else [axes])
    ]
    return [position for position, _ in pairs], [axis for _, axis in pairs]


def compile(
    function: Callable[..., Result],
    *,
    precision: Precision | None = None,
    threads: int | None = None,
    backend: Backend | None = None,
    winograd: bool | None = None,
    strict: bool | None = None,
    flush_denormals: bool | None = None,
    check: bool | None = None,
    log: Log | None = None,
    exact_nan: bool = False,
    fuse: bool = True,
    max_programs: int = 32,
    static_inputs: Sequence[int] = (),
    keep_f32: Sequence[str] = (),
    open_axes: Mapping[int, int | Sequence[int] | None] | None = None,
    size_inputs: Sequence[int] = (),
    grow_in_place: bool = True,
    pass_gradients: bool | None = None,
    recompute: bool = False,
) -> Compiled[Result]:
    """Makes a function of arrays run as a program: traced, fused, and planned into one arena.

    The function is called once for each new set of input shapes, dtypes and layouts, on
    placeholders whose elements cannot be read. Arrays that it captures are constants, unless it
    trains or writes them, so it may be a whole step with `grad` and an optimiser. A setting that is
    left out is that of the calling thread.

    exact_nan: Forgoes the fusions and kernels that may drop or spread a NaN.
    fuse: If false, every traced call is a step that can be observed.
    max_programs: The programs kept; the least recently used goes first.
    static_inputs: The positions of inputs whose elements the function reads.
    keep_f32: The names of calls or scopes that stay in f32 under a lower precision.
    open_axes: By the position of an input, the axes whose sizes may change, or None for all. One
        trace serves them all, unless the function reads them as ints: see `tenon.sized`.
    size_inputs: As `static_inputs`, but up to 64 integers are open sizes for `sized.from_array`.
    grow_in_place: If a result is an input with rows appended, and comes back as that input, only
        the new rows of the next result are written.
    pass_gradients: If false, it runs as inside `no_grad`, and `grad` raises if it must pass. If
        None, calls are recorded, unless `grad` has never passed and earlier ones hold 128 MiB.
    recompute: Keeps only a few values for the gradients, and computes the others again.
    """
    settings = dict(locals())
    if not callable(function):
        raise InvalidArgument(f"compile: {function!r} is not a function")
    options = (exact_nan, fuse, max_programs, static_inputs, keep_f32)
    later = (size_inputs, grow_in_place, pass_gradients, recompute)
    return Compiled(function, (settings, *options, *listed(open_axes), *later))


def is_traced(array: NDArray) -> bool:
    """Whether the array depends on the inputs of a function that is being traced."""
    return _native.is_traced(array)
