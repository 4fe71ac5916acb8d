"""Work whose shapes change from call to call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import files
from .runtimes import Outputs, Session
from .tools import TOOLS
from .zoo import MODELS

Drive = Callable[[Session, np.random.Generator], Iterator[NDArray[Any]]]


@dataclass(frozen=True)
class Workload:
    """Each pass is one call of `drive`, which yields the first output of each run."""

    name: str
    description: str
    file: files.File
    drive: Drive
    is_quantized: bool = False
    is_static: bool = False


def _embed(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    left = 300
    while left > 0:
        batch = min(left, int(random.integers(1, 5)))
        left -= batch
        length, seed = random.integers(5, 65), random.integers(2**31)
        yield session(MODELS["minilm"].inputs(batch, int(length), int(seed)))[0]


def _decode(
    session: Session, random: np.random.Generator, is_by_genai: bool = False
) -> Iterator[NDArray[Any]]:
    """The tokens are given, so that runtimes which round differently still do the same work."""
    prompt = int(random.integers(12, 36))
    tokens = random.integers(100, 20000, (1, prompt + 40))
    cache = files.smollm2_cache(0)
    if is_by_genai:  # It gives all the keys, and then all the values.
        cache = dict(sorted(cache.items(), key=lambda entry: entry[0].endswith("value")))
    done = 0
    for end in range(prompt, tokens.shape[1]):
        inputs = {"input_ids": tokens[:, done:end], "attention_mask": np.ones((1, end), np.int64)}
        if not is_by_genai:
            inputs["position_ids"] = np.arange(done, end)[None]
        logits, *present = session(inputs | cache)
        cache = dict(zip(cache, present, strict=True))
        done = end
        yield logits[:, -1]


def _speak(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    for sounds in random.permutation(np.arange(10, 110, 10) + random.integers(0, 10)):
        # As Piper writes them: a start, each sound followed by a blank, and an end.
        ids = np.zeros((1, 2 * sounds + 3), np.int64)
        ids[0, 0], ids[0, 2:-1:2], ids[0, -1] = 1, random.integers(14, 39, sounds), 2
        # Its noise is drawn and then scaled by 0, so that all runtimes give the same sound.
        scales = np.array([0, 1, 0], np.float32)
        yield session({"input": ids, "input_lengths": np.array(ids.shape[1:]), "scales": scales})[0]


def _speak_with_style(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    """Yields the median spectrum in decibels, since rounding decides the phases of Kokoro's sound.

    Its voices are not published with it, so the style is made up.
    """
    for sounds in np.array([12, 24, 36]) + random.integers(0, 6):
        ids = np.pad(random.integers(43, 69, (1, sounds)), ((0, 0), (1, 1)))
        style = 0.03 * random.standard_normal((1, 256), np.float32)
        sound = session({"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)})[0]
        yield 20 * np.log10(np.median(np.abs(np.fft.rfft(sound.reshape(-1, 100))), 0))


def _recur(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    for steps in random.integers(10, 150, 40):
        yield session({"x": random.standard_normal((steps, 1, files.LSTM_INPUTS), np.float32)})[0]


def _listen(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    for _ in range(3):
        yield session({"input_features": random.random((1, 80, 3000), np.float32) - 0.5})[0]


def _transcribe(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    parts = [f"{layer}.{part}" for layer in range(4) for part in ("key", "value")]
    heard = {f"heard.{part}": random.random((1, 6, 1500, 64), np.float32) for part in parts}
    cache: Outputs = [np.zeros((1, 6, 0, 64), np.float32)] * len(parts)
    tokens = random.integers(100, 20000, (1, random.integers(50, 70)))
    done = 0
    for end in range(4, tokens.shape[1]):
        inputs = {"input_ids": tokens[:, done:end], "position_ids": np.arange(done, end)[None]}
        past = {f"past.{part}": rows for part, rows in zip(parts, cache, strict=True)}
        logits, *cache = session(inputs | past | heard)
        done = end
        yield logits[:, -1]


def _after_tools(model: str, title: str, drive: Drive) -> Iterator[Workload]:
    for name, tool in TOOLS.items():
        file = files.after_tool(model, name)
        description = f"{title} after {tool.description}"
        yield Workload(f"{model}-{name}", description, file, drive, tool.rounds, tool.is_static)


def _all_workloads() -> Iterator[Workload]:
    yield Workload("minilm", "MiniLM, 300 sentences in batches of 1 to 4", files.minilm, _embed)
    file = files.published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    yield Workload("minilm-int8", "MiniLM as published in int8", file, _embed, True)
    yield from _after_tools("minilm", "MiniLM", _embed)

    yield Workload("smollm2", "SmolLM2-135M, a prompt and 40 tokens", files.smollm2, _decode)
    yield from _after_tools("smollm2", "SmolLM2", _decode)
    for precision in ("fp32", "int4"):
        description = f"SmolLM2 from onnxruntime-genai, {precision}"
        file, drive = files.smollm2_by_genai(precision), partial(_decode, is_by_genai=True)
        yield Workload(f"smollm2-genai-{precision}", description, file, drive, precision == "int4")

    file = files.published(*files.PIPER)
    yield Workload("piper", "Piper, utterances of ten lengths", file, _speak)
    file = files.published(files.KOKORO, "onnx/model.onnx")
    yield Workload("kokoro", "Kokoro, three utterances", file, _speak_with_style, True)
    file = files.published(files.KOKORO, "onnx/model_quantized.onnx")
    yield Workload("kokoro-int8", "Kokoro as published in int8", file, _speak_with_style, True)

    yield Workload("lstm-dynamic", "A quantised LSTM", files.quantized_lstm, _recur, True)
    file = files.whisper("encoder")
    yield Workload("whisper-encoder", "Whisper-tiny's encoder, three clips", file, _listen)
    file = files.whisper("decoder")
    yield Workload("whisper-decoder", "Whisper-tiny's decoder, 60 tokens", file, _transcribe)


WORKLOADS = {workload.name: workload for workload in _all_workloads()}
