"""Whole networks against ONNX Runtime. The exports are kept in the folder TENON_MODEL_DIR."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tenon

from benchmarks.models.export import onnx_file
from benchmarks.models.zoo import MODELS

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tenon", "models")
FOLDER = Path(os.environ.get("TENON_MODEL_DIR", CACHE))

TRAINED = ["resnet50", "vit-base", "bert-base"]
SEEDED = [
    "mobilenet-v2",
    "mobilenet-v3",
    "efficientnet-b0",
    "densenet121",
    "shufflenet-v2",
    "convnext-tiny",
    "unet",
]
# Batch sizes and lengths. Every row of text but the first is padded.
SHAPES = {"image": [(1,), (3,)], "text": [(1, 128), (3, 17), (2, 40), (1, 1)]}


@pytest.mark.parametrize(
    "name", [*TRAINED, *(f"{name}-dynamo" for name in TRAINED), "minilm", *SEEDED]
)
def test_outputs_match_onnx_runtime_without_slow_kernels(name):
    network = MODELS[name]
    path = onnx_file(network, FOLDER)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    model = tenon.load(path)
    for seed, shape in enumerate(SHAPES[network.kind]):
        inputs = network.inputs(*shape, seed=seed)
        with tenon.Profiler() as profiler:
            outputs = model.run(inputs)

        assert list(outputs) == [output.name for output in session.get_outputs()]
        for ours, theirs in zip(outputs.values(), session.run(None, inputs), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            error = np.abs(ours - theirs).max() / np.abs(theirs).max()
            print(f"{name} {shape}: {error:.1e} of the largest output")
            assert error <= 1e-4, shape

        calls = profiler.calls()
        slow = [call for call in calls if call.backend == "reference" and call.elements > 4096]
        assert calls and not slow, "\n".join(map(str, slow))
