"""The machine and the libraries in use."""

from dataclasses import dataclass

from tenon import _native


@dataclass(frozen=True)
class SystemInfo:
    version: str
    cpu: str
    cpu_features: list[str]
    threads: int
    onednn: str
    """Version and instruction set; empty in a build without."""
    blas: str
    simd: str
    """The instruction set of the native kernels."""
    fast_bf16: bool
    fast_int8: bool


def system_info() -> SystemInfo:
    """The machine and the libraries that Tenon runs on."""
    return SystemInfo(*_native.system_info())
