"""Settings of the process and of a `with` block."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._types import Backend, Log, Precision


@dataclass(frozen=True)
class Settings:
    """What a call would use. `configure` and `scope` take these fields as keywords."""

    backend: Backend
    """The one that is asked first."""
    threads: int
    """0 sets the CPUs that the calling thread may use."""
    check: bool
    """Compare each call with the reference."""
    strict: bool
    """Raise rather than fall back to the reference."""
    log: Log
    flush_denormals: bool
    winograd: bool
    precision: Precision
    """With "bf16", convolutions and matrix products take bf16 and sum in f32."""


def current_settings() -> Settings:
    """The settings that a call on this thread would use."""
    return Settings(*_native.current_settings())


def configure(
    *,
    backend: Backend | None = None,
    threads: int | None = None,
    check: bool | None = None,
    strict: bool | None = None,
    log: Log | None = None,
    flush_denormals: bool | None = None,
    winograd: bool | None = None,
    precision: Precision | None = None,
) -> None:
    """Changes the defaults of the whole process. A setting that is left out keeps its value."""
    _native.configure(locals())


def num_threads() -> int:
    """The number of threads that a call on this thread may use."""
    return current_settings().threads


def set_num_threads(threads: int) -> None:
    configure(threads=threads)


def set_backend(backend: Backend) -> None:
    configure(backend=backend)


def set_check(check: bool) -> None:
    configure(check=check)


def set_strict(strict: bool) -> None:
    configure(strict=strict)


def set_log(log: Log) -> None:
    configure(log=log)


def set_log_handler(handler: Callable[[str], object] | None) -> None:
    """Sends each line of the log to `handler`; None restores standard error."""
    if handler is not None and not callable(handler):
        raise InvalidArgument(f"set_log_handler: {handler!r} is not a function")
    _native.set_log_handler(handler)


@contextlib.contextmanager
def scope(
    *,
    backend: Backend | None = None,
    threads: int | None = None,
    check: bool | None = None,
    strict: bool | None = None,
    log: Log | None = None,
    flush_denormals: bool | None = None,
    winograd: bool | None = None,
    precision: Precision | None = None,
) -> Iterator[None]:
    """Overrides settings on this thread, inside a `with` block or a decorated function."""
    with contextlib.closing(_native.scope(locals())):
        yield


@contextlib.contextmanager
def named(name: str, tag: str = "") -> Iterator[None]:
    """Names this thread's calls for the profiler and the monitor. Nested names join with "/"."""
    with contextlib.closing(_native.named(name, tag)):
        yield
