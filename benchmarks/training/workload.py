"""What a family of workloads gives to the comparison."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Model:
    """A loaded network, in either library's arrays."""

    loss: Callable[..., Any]
    """Takes the arrays of the batch."""
    parameters: dict[str, Any]
    """Those that are trained."""
    batch: tuple[Any, ...]


class Workload(ABC):
    """A network, one batch and an optimiser.

    It is pickled for the workers. Its methods import their own library, so that a worker holds
    only one.
    """

    optimiser: Literal["adamw", "sgd"] = "adamw"
    """SGD has a momentum of 0.9."""
    learning_rate = 1e-4
    max_norm: float | None = 1.0
    """The norm to which gradients are clipped."""
    gradient_tolerance = 1e-4
    """The largest error of a first gradient in f32, as a share of its norm."""
    pytorch_settings: tuple[str, ...] = ("",)
    """The set-ups of which any may be PyTorch's fastest. Each is a contestant."""
    pytorch_modules: tuple[str, ...] = ()
    """What `in_pytorch` imports besides torch, which does not count as its memory."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Writes the weights and data that all contestants read."""

    @abstractmethod
    def in_tenon(self, folder: Path) -> Model:
        """Loads them into Tenon."""

    @abstractmethod
    def in_pytorch(self, folder: Path, setting: str) -> Model:
        """Loads them into PyTorch."""

    def as_in_pytorch(self, gradients: dict[str, Any]) -> dict[str, Any]:
        """Gives Tenon's gradients the names and shapes that they have in PyTorch."""
        return gradients


def read_in_tenon(path: Path) -> dict[str, Any]:
    """Returns the arrays of a safetensors file, copied so that the file is no longer mapped."""
    import tenon

    return {name: tenon.array(x) for name, x in tenon.load_safetensors(path).items()}


def read_in_pytorch(path: Path) -> dict[str, Any]:
    """As `read_in_tenon`, as tensors."""
    from safetensors.torch import load_file

    return {name: x.clone() for name, x in load_file(path).items()}
