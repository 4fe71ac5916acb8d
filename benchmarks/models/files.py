"""Published ONNX files, and those that exporters and ONNX Runtime's tools make of published models.

Each function is given the folder in which such files are kept, and returns the path of its own.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import export, tools
from .zoo import MODELS, Arrays

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
LSTM_INPUTS = 256

File = Callable[[Path], Path]


def published(repository: str, name: str) -> File:
    def file(_folder: Path) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, name))

    return file


def minilm(folder: Path) -> Path:
    return export.onnx_file(MODELS["minilm"], folder)


def smollm2(folder: Path) -> Path:
    def write(path: Path) -> None:
        import transformers

        from .decoders import write_decoder

        write_decoder(transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2), path)

    return export.cached(folder / "smollm2.onnx", write)


def smollm2_cache(length: int) -> Arrays:
    """Returns zeros for the keys and values of its 30 layers."""
    names = [f"past_key_values.{n}.{part}" for n in range(30) for part in ("key", "value")]
    return dict.fromkeys(names, np.zeros((1, 3, length, 64), np.float32))


def _minilm_source(folder: Path) -> tools.Source:
    def samples() -> Iterator[Arrays]:
        return (MODELS["minilm"].inputs(2, 48, seed) for seed in range(4))

    return tools.Source(minilm(folder), "bert", 12, 384, samples)


def _smollm2_source(folder: Path) -> tools.Source:
    def samples() -> Iterator[Arrays]:
        tokens = np.random.default_rng(0).integers(100, 20000, (1, 32))
        mask, positions = np.ones((1, 33), np.int64), np.arange(32)[None]
        inputs = {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}
        yield inputs | smollm2_cache(1)

    return tools.Source(smollm2(folder), "gpt2", 9, 576, samples)


def after_tool(model: str, name: str) -> File:
    """MiniLM or SmolLM2 after one of `tools.TOOLS`."""
    source = {"minilm": _minilm_source, "smollm2": _smollm2_source}[model]

    def file(folder: Path) -> Path:
        tool = tools.TOOLS[name]
        given = after_tool(model, tool.follows)(folder) if tool.follows else None
        path = folder / f"{model}-{name}.onnx"
        return export.cached(path, lambda draft: tool.write(source(folder).at(given), draft))

    return file


def smollm2_by_genai(precision: str) -> File:
    def write(path: Path) -> None:
        from huggingface_hub import snapshot_download

        tools.build_decoder(Path(snapshot_download(SMOLLM2)), precision, path)

    return lambda folder: export.cached(folder / f"smollm2-genai-{precision}", write) / "model.onnx"


def quantized_lstm(folder: Path) -> Path:
    """Two seeded layers of 256 units in both directions, after `quantize_dynamic`."""

    def write(path: Path) -> None:
        import torch
        from onnxruntime import quantization

        torch.manual_seed(0)
        layers = torch.nn.LSTM(LSTM_INPUTS, 256, num_layers=2, bidirectional=True)
        floats = path.with_name("floats.onnx")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            example = (torch.zeros(5, 1, LSTM_INPUTS),)
            axes = {"x": {0: "steps"}}
            torch.onnx.export(
                layers, example, floats, input_names=["x"], dynamic_axes=axes, dynamo=False
            )
        quantization.quantize_dynamic(floats, path)

    return export.cached(folder / "lstm-dynamic.onnx", write)


def whisper(part: str) -> File:
    """Its encoder or its decoder."""

    def write(path: Path) -> None:
        import transformers

        from .whisper import write_decoder, write_encoder

        model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
        (write_encoder if part == "encoder" else write_decoder)(model, path)

    return lambda folder: export.cached(folder / f"whisper-tiny-{part}.onnx", write)
