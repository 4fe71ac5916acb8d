"""The kernel cache and memory."""

from dataclasses import dataclass

from tenon import _native


@dataclass(frozen=True)
class CacheStats:
    """Counts run from the start of the process."""

    hits: int
    misses: int
    evictions: int
    entries: int
    bytes: int


def cache_stats() -> CacheStats:
    """The state of the process's kernel cache."""
    return CacheStats(*_native.cache_stats())


def clear_cache() -> None:
    """Drops every cached kernel, oneDNN's included. Calls in progress finish unharmed."""
    _native.clear_cache()


@dataclass(frozen=True)
class CacheLimits:
    bytes: int
    entries: int
    onednn_entries: int
    """The primitives in oneDNN's own cache."""


def cache_limits() -> CacheLimits:
    """The bounds of the kernel cache."""
    return CacheLimits(*_native.cache_limits())


def set_cache_limits(
    *, bytes: int | None = None, entries: int | None = None, onednn_entries: int | None = None
) -> None:
    """Changes the bounds that are given. 0 bytes or entries turn the cache off."""
    _native.set_cache_limits(bytes, entries, onednn_entries)


def set_cache_bytes(bytes: int) -> None:
    set_cache_limits(bytes=bytes)


@dataclass(frozen=True)
class MemoryStats:
    live_bytes: int
    """Arrays, packed weights and scratch in use."""
    peak_bytes: int
    """The most live bytes since `release_memory`."""
    pooled_bytes: int
    """Freed, and kept for reuse."""
    packed_bytes: int
    """The part of the live bytes that is packed weights."""
    allocations: int
    weights_packed: int
    """Times that a weight was reordered for a kernel so far."""
    program_bytes: int = 0
    """The graphs and steps of compiled functions; not in the live bytes."""


def memory_stats() -> MemoryStats:
    """The memory that Tenon holds for elements."""
    return MemoryStats(*_native.memory_stats())


def release_memory() -> None:
    """Clears the cache and returns pooled buffers and scratch to the operating system."""
    _native.release_memory()
