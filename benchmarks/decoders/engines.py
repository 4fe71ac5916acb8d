"""Tenon and llama.cpp behind one interface, as a worker process holds them."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..models import machine

Logits = NDArray[np.float32]

TENON = "tenon"
PEERS = {"llama.cpp": False, "llama.cpp, flash attention": True}
LONGEST = 4096
"""The tokens that any measure needs room for."""


@dataclass(frozen=True)
class Setup:
    threads: int
    weights: Any = "stored"
    cache: Any = "f16"


class Engine(Protocol):
    def feed(self, tokens: list[int], all_logits: bool = False) -> Logits: ...

    def truncate(self, length: int) -> None: ...


def _quiet_llama_cpp() -> Any:
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    return llama_cpp


def llama_cpp_version() -> str:
    library = _quiet_llama_cpp()
    return f"llama-cpp-python {library.__version__}: {library.llama_print_system_info().decode()}"


def llama_cpp_quantize(source: Path, destination: Path, mix: str) -> None:
    """Does what llama-quantize does. `mix` is such as "Q4_K_M"."""
    library = _quiet_llama_cpp()
    options = library.llama_model_quantize_default_params()
    options.ftype = getattr(library, f"LLAMA_FTYPE_MOSTLY_{mix}")
    if library.llama_model_quantize(bytes(source), bytes(destination), ctypes.byref(options)):
        raise RuntimeError(f"llama.cpp could not quantise {source}")


class LlamaCpp:
    """One sequence, through llama.cpp's C interface."""

    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        self._library = library = _quiet_llama_cpp()
        model = library.llama_model_load_from_file(
            bytes(path), library.llama_model_default_params()
        )
        options = library.llama_context_default_params()
        options.n_ctx = options.n_batch = LONGEST
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self._context = library.llama_init_from_model(model, options)
        self._vocabulary = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model))
        self._batch = library.llama_batch_init(LONGEST, 0, 1)
        self._length = 0

    def feed(self, tokens: list[int], all_logits: bool = False) -> Logits:
        batch = self._batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i] = token, self._length + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = all_logits or i == len(tokens) - 1
        if self._library.llama_decode(self._context, batch):
            raise RuntimeError("llama_decode failed")
        self._length += len(tokens)
        shape = (len(tokens), self._vocabulary) if all_logits else (self._vocabulary,)
        return np.ctypeslib.as_array(self._library.llama_get_logits(self._context), shape).copy()

    def truncate(self, length: int) -> None:
        memory = self._library.llama_get_memory(self._context)
        self._library.llama_memory_seq_rm(memory, 0, length, -1)
        self._length = length


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    begin = time.perf_counter()
    result = work()
    return time.perf_counter() - begin, result


class Driver:
    """The state inside a worker. Each measure gives its seconds and what it computed."""

    def __init__(self, name: str, setup: Setup, path: Path) -> None:
        __import__(TENON if name == TENON else "llama_cpp")
        machine.reset_peak_resident_bytes()
        self._idle_bytes = machine.resident_bytes()
        self._threads = setup.threads
        self._engine: Engine
        if name == TENON:
            import tenon

            self._decoder = tenon.load_decoder(
                path, setup.weights, setup.threads, cache=setup.cache
            )
            self._engine = self._sequence = self._decoder.start()
        else:
            self._engine = LlamaCpp(path, setup.threads, PEERS[name])

    def warm_up(self, tokens: list[int]) -> None:
        machine.separate_threads(lambda: self.prompt(tokens), self._threads)
        self.one_at_a_time(len(tokens), tokens[:4])

    def prompt(self, tokens: list[int], all_logits: bool = False) -> tuple[float, Logits]:
        self._engine.truncate(0)
        return _timed(lambda: self._engine.feed(tokens, all_logits))

    def one_at_a_time(self, after: int, tokens: list[int]) -> tuple[float, Logits]:
        """An untimed first token wakes the threads."""
        self._engine.truncate(after)
        self._engine.feed(tokens[:1])
        return _timed(lambda: [self._engine.feed([token]) for token in tokens[1:]][-1])

    def in_a_batch(self, count: int, after: int, tokens: list[int]) -> tuple[float, Logits]:
        """Tenon's alone: as `one_at_a_time`, on that many forks."""
        self._sequence.truncate(after)
        forks = [self._sequence.fork() for _ in range(count)]

        def step(token: int) -> Any:
            return self._decoder.feed(forks, [token] * count)[-1]

        step(tokens[0])
        return _timed(lambda: [step(token) for token in tokens[1:]][-1])

    def generate(self, prompt: list[int], count: int, lookup: bool) -> tuple[float, list[int]]:
        """Tenon's alone: the time from the first new token to the last."""
        stream = self._decoder.generate(prompt, count, prompt_lookup=lookup)
        first = next(stream)
        seconds, rest = _timed(lambda: list(stream))
        return seconds, [first, *rest]

    def peak_bytes(self) -> tuple[int, int]:
        """Tenon's alone: the most that the process has gained since its imports, and the cache."""
        return machine.peak_resident_bytes() - self._idle_bytes, self._sequence.cache_bytes
