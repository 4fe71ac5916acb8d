"""The state inside a contestant's process."""

import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import machine

from .workload import Workload

Step = Callable[[], float]
_MOMENTUM = 0.9


@dataclass(frozen=True)
class Entrant:
    """One way to train a workload."""

    workload: Workload
    library: str
    compiled: bool
    setting: str
    threads: int
    precision: str

    @property
    def label(self) -> str:
        name = "Tenon" if self.library == "tenon" else "PyTorch"
        return ", ".join(filter(None, [name, "compiled" if self.compiled else "", self.setting]))


class Trainer(ABC):
    """Takes steps on one batch."""

    def __init__(self, _: str, entrant: Entrant, folder: Path) -> None:
        self.entrant, self.workload, self.folder = entrant, entrant.workload, folder
        self._losses: list[float] = []

    @abstractmethod
    def prepare(self) -> None:
        """Imports and configures the library."""

    @abstractmethod
    def load(self) -> Step:
        """Returns a function that takes a step and gives its loss."""

    @abstractmethod
    def first_gradients(self) -> dict[str, Any]:
        """Loads the weights again, and returns their gradients before clipping."""

    def _step(self) -> None:
        self._losses.append(self._take_step())

    def start(self) -> None:
        """Loads the model and warms up."""
        self.prepare()
        machine.reset_peak_resident_bytes()
        self._imported = machine.peak_resident_bytes()
        self._take_step = self.load()
        self._step()
        machine.separate_threads(self._step, self.entrant.threads)

    def turn(self) -> float:
        """Returns the seconds of a step that follows one which wakes the threads."""
        self._step()
        begin = time.perf_counter()
        self._step()
        return time.perf_counter() - begin

    def losses(self) -> list[float]:
        return self._losses

    def peak_bytes(self) -> int:
        """Returns the most resident memory so far, without what the imports took."""
        return machine.peak_resident_bytes() - self._imported

    def profile(self) -> str:
        """Returns a table of the operators in a few more steps of Tenon."""
        import tenon

        self._take_step()
        with tenon.Profiler() as profiler:
            for _ in range(5):
                self._take_step()
        return profiler.table()

    def save_first_gradients(self, path: Path) -> None:
        """Ends the training, and writes the gradients of its first step."""
        del self._take_step
        arrays: dict[str, Any] = {k: np.asarray(x) for k, x in self.first_gradients().items()}
        np.savez(path, **arrays)


class TenonTrainer(Trainer):
    def prepare(self) -> None:
        import tenon

        bf16 = self.entrant.precision == "bf16"
        tenon.configure(threads=self.entrant.threads, precision="bf16" if bf16 else "f32")

    def _as_entered(self, function: Callable[..., Any]) -> Callable[..., Any]:
        import tenon

        return tenon.compile(function) if self.entrant.compiled else function

    def load(self) -> Step:
        import tenon

        model, rate = self.workload.in_tenon(self.folder), self.workload.learning_rate
        optimizer = (
            tenon.AdamW(model.parameters, rate)
            if self.workload.optimiser == "adamw"
            else tenon.Sgd(model.parameters, rate, momentum=_MOMENTUM)
        )

        def step(*batch: tenon.NDArray) -> Any:
            loss = model.loss(*batch)
            gradients = tenon.grad(loss, model.parameters)
            if self.workload.max_norm:
                tenon.clip_grad_norm(gradients, self.workload.max_norm)
            optimizer.step(gradients)
            return loss

        run = self._as_entered(step)
        return lambda: float(run(*model.batch).item())

    def first_gradients(self) -> dict[str, Any]:
        import tenon

        model = self.workload.in_tenon(self.folder)
        parameters = list(model.parameters.values())
        for parameter in parameters:
            parameter.requires_grad = True
        gradients = self._as_entered(lambda *batch: tenon.grad(model.loss(*batch), parameters))
        named = dict(zip(model.parameters, gradients(*model.batch), strict=True))
        return self.workload.as_in_pytorch(named)


class PyTorchTrainer(Trainer):
    def prepare(self) -> None:
        import torch

        torch.set_num_threads(self.entrant.threads)
        torch.optim.SGD([torch.zeros(1)]).step()  # The first optimiser imports much more.
        for module in self.workload.pytorch_modules:
            importlib.import_module(module)

    def _load_backward(self) -> tuple[dict[str, Any], Step]:
        """Returns the parameters, and a function that sets their gradients and gives the loss."""
        import torch

        model = self.workload.in_pytorch(self.folder, self.entrant.setting)
        forward = torch.compile(model.loss) if self.entrant.compiled else model.loss

        def backward() -> float:
            with torch.autocast("cpu", torch.bfloat16, enabled=self.entrant.precision == "bf16"):
                loss = forward(*model.batch)
            loss.backward()
            return float(loss.item())

        return model.parameters, backward

    def load(self) -> Step:
        import torch

        named, backward = self._load_backward()
        parameters, rate = list(named.values()), self.workload.learning_rate
        optimizer = (
            torch.optim.AdamW(parameters, rate, fused=True)
            if self.workload.optimiser == "adamw"
            else torch.optim.SGD(parameters, rate, momentum=_MOMENTUM, fused=True)
        )

        def step() -> float:
            optimizer.zero_grad()
            loss = backward()
            if self.workload.max_norm:
                torch.nn.utils.clip_grad_norm_(parameters, self.workload.max_norm, foreach=True)
            optimizer.step()
            return loss

        return step

    def first_gradients(self) -> dict[str, Any]:
        parameters, backward = self._load_backward()
        backward()
        return {name: parameter.grad for name, parameter in parameters.items()}


TRAINERS: dict[str, type[Trainer]] = {"tenon": TenonTrainer, "pytorch": PyTorchTrainer}
