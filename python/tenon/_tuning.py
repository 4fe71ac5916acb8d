"""Kernels chosen by measurement. The choices belong to the whole process."""

from __future__ import annotations

from dataclasses import dataclass

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._files import encode_path
from tenon._types import Backend, Path


class Tuner:
    """Inside a `with` block, each call that has no choice yet has its candidates timed first.

    The candidates of one distinct call are timed for about `seconds_per_call`, and one replaces
    the default if it is `min_speedup` times as fast. It holds for every thread.
    """

    def __init__(self, *, seconds_per_call: float = 0.25, min_speedup: float = 1.05) -> None:
        self._options = (seconds_per_call, min_speedup)
        self._tuner: _native.Tuner | None = None

    def __enter__(self) -> Tuner:
        if self._tuner is not None:
            raise InvalidArgument("this Tuner is at work already")
        self._tuner = _native.start_tuner(*self._options)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._tuner is not None:
            self._tuner.close()
        self._tuner = None


@dataclass(frozen=True)
class TuningChoice:
    """What measurement found for one distinct call."""

    call: str
    replaces_default: bool
    backend: Backend
    implementation: str
    threads: int
    """0 if the kernel's own rule decides."""
    seconds: float
    default_implementation: str
    default_seconds: float


def tuning_choices() -> list[TuningChoice]:
    """The choices that were measured or loaded, ordered by call."""
    return [TuningChoice(*fields) for fields in _native.tuning_choices()]


def save_tuning(path: Path) -> None:
    """Writes all choices to a file, which is replaced in one step or not at all."""
    _native.save_tuning(encode_path(path))


def load_tuning(path: Path) -> bool:
    """Adds a file's choices. A missing, damaged or stale file logs a warning and gives False."""
    return _native.load_tuning(encode_path(path))


def clear_tuning() -> None:
    """Forgets all choices."""
    _native.clear_tuning()
