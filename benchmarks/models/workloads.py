"""Work whose shapes change from call to call, and the files that it runs on."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import export
from .runtimes import Outputs, Session
from .zoo import MODELS

_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SMOLLM2_LAYERS, _SMOLLM2_KEY_HEADS, _SMOLLM2_HEAD_SIZE = 30, 3, 64


@dataclass(frozen=True)
class Workload:
    """Each pass is one call of `drive`, which yields the first output of each run."""

    name: str
    description: str
    file: Callable[[Path], Path]
    drive: Callable[[Session, np.random.Generator], Iterator[NDArray[Any]]]
    is_quantized: bool = False


def _published(repository: str, name: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, name), path)


def _minilm(folder: Path) -> Path:
    return export.onnx_file(MODELS["minilm"], folder)


def _minilm_int8(folder: Path) -> Path:
    def write(path: Path) -> None:
        _published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", path)

    return export.cached(folder / "minilm-published-int8.onnx", write)


def _smollm2(folder: Path) -> Path:
    def write(path: Path) -> None:
        import transformers

        from .decoders import write_decoder

        write_decoder(transformers.AutoModelForCausalLM.from_pretrained(_SMOLLM2), path)

    return export.cached(folder / "smollm2.onnx", write)


def _smollm2_int8(folder: Path) -> Path:
    def write(path: Path) -> None:
        from onnxruntime import quantization

        kinds = ["MatMul", "Gather"]
        quantization.quantize_dynamic(_smollm2(folder), path, op_types_to_quantize=kinds)

    return export.cached(folder / "smollm2-int8.onnx", write)


def _piper(folder: Path) -> Path:
    """Zeros take the place of its noise, so that all runtimes give the same sound."""

    def write(path: Path) -> None:
        import onnx

        voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        _published("rhasspy/piper-voices", voice, path)
        model = onnx.load(path)
        nodes = []
        for node in model.graph.node:
            if node.op_type != "RandomNormalLike":
                nodes.append(node)
                continue
            shape = f"{node.output[0]}_shape"
            nodes.append(onnx.helper.make_node("Shape", node.input, [shape]))
            nodes.append(onnx.helper.make_node("ConstantOfShape", [shape], node.output))
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        onnx.save(model, path)

    return export.cached(folder / "piper.onnx", write)


def _embed(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    left = 300
    while left > 0:
        batch = min(left, int(random.integers(1, 5)))
        left -= batch
        length, seed = random.integers(5, 65), random.integers(2**31)
        yield session(MODELS["minilm"].inputs(batch, int(length), int(seed)))[0]


def _decode(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    """The tokens are given, so that runtimes which round differently still do the same work."""
    prompt = int(random.integers(12, 36))
    tokens = random.integers(100, 20000, (1, prompt + 40))
    layers = range(_SMOLLM2_LAYERS)
    names = [f"past_key_values.{n}.{part}" for n in layers for part in ("key", "value")]
    empty = np.zeros((1, _SMOLLM2_KEY_HEADS, 0, _SMOLLM2_HEAD_SIZE), np.float32)
    cache: Outputs = [empty] * len(names)
    done = 0
    for end in range(prompt, tokens.shape[1]):
        inputs = {
            "input_ids": tokens[:, done:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(done, end)[None],
        }
        logits, *cache = session(inputs | dict(zip(names, cache, strict=True)))
        done = end
        yield logits[:, -1]


def _speak(session: Session, random: np.random.Generator) -> Iterator[NDArray[Any]]:
    for sounds in random.permutation(np.arange(10, 110, 10) + random.integers(0, 10)):
        # As Piper writes them: a start, each sound followed by a blank, and an end.
        ids = np.zeros((1, 2 * sounds + 3), np.int64)
        ids[0, 0], ids[0, 2:-1:2], ids[0, -1] = 1, random.integers(14, 39, sounds), 2
        scales = np.array([0.667, 1, 0.8], np.float32)
        yield session({"input": ids, "input_lengths": np.array(ids.shape[1:]), "scales": scales})[0]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("minilm", "MiniLM, 300 sentences in batches of 1 to 4", _minilm, _embed),
        Workload("minilm-int8", "The same, as published in int8", _minilm_int8, _embed, True),
        Workload("smollm2", "SmolLM2-135M, a prompt and 40 tokens", _smollm2, _decode),
        Workload("smollm2-int8", "The same, quantised", _smollm2_int8, _decode, True),
        Workload("piper", "Piper, utterances of ten lengths", _piper, _speak),
    )
}
