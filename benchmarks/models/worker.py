"""A process that holds one contestant, and is stopped whenever it is not that contestant's turn."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from .machine import peak_resident_bytes, reset_peak_resident_bytes, separate_threads
from .runtimes import RUNTIMES, Case, Outputs, Run

Reply = TypeVar("Reply")

_PR_SET_PDEATHSIG = 1


class ContestantError(Exception):
    """A contestant raised an exception or died."""


@dataclass(frozen=True)
class Start:
    """What a fresh process saw. Neither figure includes importing the runtime."""

    version: str
    seconds: float
    peak_bytes: int


def time_runs(run: Callable[[], object], seconds: float, at_least: int = 1) -> list[float]:
    """Returns the durations of the calls made in about `seconds`."""
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while len(durations) < at_least or time.perf_counter() < end:
        begin = time.perf_counter()
        run()
        durations.append(time.perf_counter() - begin)
    return durations


class Contestant:
    """The state inside a worker."""

    _run: Run

    def __init__(self, name: str, case: Case, path: Path) -> None:
        self._runtime, self._case, self._path = RUNTIMES[name], case, path
        self._inputs = case.model.inputs(case.batch, case.length)
        self._settings = self._runtime.settings(case)

    def _load(self, setting: str) -> Run:
        return self._runtime.load(self._path, self._case, setting, self._inputs)

    def start(self) -> Start:
        """Loads the model and runs it twice, since some runtimes plan memory on the second run."""
        version = self._runtime.prepare(self._case)
        reset_peak_resident_bytes()
        imported = peak_resident_bytes()
        begin = time.perf_counter()
        self._run = self._load(self._settings[0])
        self._run()
        seconds = time.perf_counter() - begin
        self._run()
        return Start(version, seconds, peak_resident_bytes() - imported)

    def choose_setting(self) -> str:
        """Warms up and keeps the fastest of the runtime's settings, and returns its name."""
        runs = {self._settings[0]: self._run} | {s: self._load(s) for s in self._settings[1:]}

        def warm_up(setting: str) -> None:
            separate_threads(lambda: time_runs(runs[setting], 0.1), self._case.threads)

        def shortest_run(setting: str) -> float:
            warm_up(setting)
            return min(time_runs(runs[setting], 0.1, at_least=3))

        best = min(runs, key=shortest_run) if len(runs) > 1 else self._settings[0]
        warm_up(best)
        self._run = runs[best]
        return best

    def load_openmp(self) -> None:
        """Does what a host may have done first: starts GNU OpenMP's threads."""
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL).GOMP_parallel(body, None, 0, 0)

    def outputs(self) -> Outputs:
        """Returns the outputs of a warm run."""
        return [np.array(output) for output in self._run()]

    def turn(self, seconds: float) -> list[float]:
        """Returns durations of runs, less the first, which wakes threads and refills caches."""
        return time_runs(self._run, seconds, at_least=2)[1:]


class Threaded(Protocol):
    @property
    def threads(self) -> int: ...


class Worker:
    """The handle on a worker process, in which a `kind` is made of the other arguments."""

    def __init__(self, name: str, case: Threaded, path: Path, kind: type = Contestant) -> None:
        self._connection, theirs = Pipe()
        environment = os.environ | (RUNTIMES[name].environment() if name in RUNTIMES else {})
        environment["OMP_NUM_THREADS"] = str(case.threads)
        # An inherited policy would slow only the runtimes that use OpenMP.
        environment.pop("OMP_WAIT_POLICY", None)
        with theirs:
            program = f"from {__name__} import serve; serve({theirs.fileno()})"
            self.process = subprocess.Popen(
                [sys.executable, "-c", program],
                env=environment,
                pass_fds=[theirs.fileno()],
                stdout=sys.__stderr__,
            )
        self._connection.send((kind, name, case, path))

    def call(self, method: Callable[..., Reply], *arguments: Any) -> Reply:
        """Resumes the process, calls a method of its `Contestant`, and stops it again."""
        self.process.send_signal(signal.SIGCONT)
        try:
            self._connection.send((method, arguments))
            reply: Reply | ContestantError = self._connection.recv()
        except (EOFError, OSError):
            raise ContestantError(f"its process ended with status {self.process.wait()}") from None
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if isinstance(reply, ContestantError):
            raise reply
        return reply

    def close(self) -> None:
        """Ends the process."""
        self.process.kill()
        self.process.wait()
        self._connection.close()


def serve(descriptor: int) -> None:
    """Answers a `Worker`'s calls until it ends this process."""
    # A stopped process would never notice that its parent has gone.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(descriptor)
    kind, *arguments = connection.recv()
    contestant = kind(*arguments)
    while True:
        method, arguments = connection.recv()
        try:
            connection.send(method(contestant, *arguments))
        except Exception as error:
            connection.send(ContestantError(f"{type(error).__name__}: {error}"))
