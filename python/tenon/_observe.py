"""What ran: the latest call, a profile, or a callback after each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tenon import _native
from tenon._array import NDArray
from tenon._errors import InvalidArgument
from tenon._types import Backend


class Refusal(NamedTuple):
    """Why a backend did not take a call."""

    backend: Backend
    reason: str


@dataclass(frozen=True)
class CallReport:
    """What one operator call ran. `str` gives it in one line."""

    op: str
    attributes: str
    inputs: str
    name: str
    """From `tenon.named`, or the model's node."""
    tag: str
    backend: Backend
    implementation: str
    refusals: list[Refusal]
    """The backends that were asked before it."""
    cache_hit: bool
    elements: int
    """In the largest input or output."""
    bytes_reordered: int
    flops: float
    start_seconds: float
    """On a steady clock; only a Monitor or Profiler sees times."""
    seconds: float
    tuned: bool
    """Measurement chose the kernel in place of the default."""
    _line: str = field(repr=False)

    def __str__(self) -> str:
        return self._line


def report_of(fields: Sequence[Any]) -> CallReport:
    report = CallReport(*fields)
    report.refusals[:] = map(Refusal._make, report.refusals)
    return report


def last_call() -> CallReport:
    """The report of this thread's latest operator call; views are not calls."""
    return report_of(_native.last_call())


@dataclass(frozen=True)
class ProfileRow:
    """The totals of the calls that share a name, an operator and an implementation."""

    name: str
    op: str
    backend: Backend
    implementation: str
    calls: int
    cache_hits: int
    bytes_reordered: int
    flops: float
    seconds: float
    tuned: bool


class Profiler:
    """Records this thread's calls inside a `with` block. Each block starts afresh."""

    def __init__(self) -> None:
        self._guard: _native.Guard | None = None
        self._final: tuple[list[Any], list[Any], str, list[Any]] = ([], [], "", [])

    def __enter__(self) -> Profiler:
        if self._guard is not None:
            raise InvalidArgument("this Profiler is recording already")
        self._guard = _native.profiler()
        return self

    def __exit__(self, *exception: object) -> None:
        self._final = self._profile()
        if self._guard is not None:
            self._guard.close()
        self._guard = None

    def _profile(self) -> tuple[list[Any], list[Any], str, list[Any]]:
        return self._final if self._guard is None else _native.profile(self._guard)

    def calls(self) -> list[CallReport]:
        """Every call so far, in order."""
        return [report_of(fields) for fields in self._profile()[0]]

    def rows(self) -> list[ProfileRow]:
        """Totals per name, operator and implementation, the slowest first."""
        return [ProfileRow(*fields) for fields in self._profile()[1]]

    def preparation(self) -> list[ProfileRow]:
        """What compiled functions and models spent on inputs that were new to them.

        The operator of these rows is "preparation", and the implementation "optimise" or "bind".
        """
        return [ProfileRow(*fields) for fields in self._profile()[3]]

    def table(self) -> str:
        """Both kinds of rows as a table."""
        return self._profile()[2]

    def clear(self) -> None:
        self._final = ([], [], "", [])
        if self._guard is not None:
            _native.clear_profile(self._guard)


class Monitor:
    """Calls `callback(report, inputs, outputs)` after this thread's calls in a `with` block.

    The arrays are copies, by name. Operators that the callback itself calls are not observed.
    """

    def __init__(
        self, callback: Callable[[CallReport, dict[str, NDArray], dict[str, NDArray]], object]
    ) -> None:
        if not callable(callback):
            raise InvalidArgument(f"Monitor: {callback!r} is not a function")
        self._callback = callback
        self._guards: list[_native.Guard] = []

    def __enter__(self) -> Monitor:
        callback = self._callback
        self._guards.append(
            _native.monitor(lambda fields, *arrays: callback(report_of(fields), *arrays))
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self._guards.pop().close()
