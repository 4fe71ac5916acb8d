"""The example that fine-tunes the pretrained ResNet-18, on a few small images."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from training_runs import (
    accuracy_in,
    check_resuming_after_ctrl_c,
    finish,
    needs_mpi,
    on_ranks,
    write_stripes,
)

EXPORT = Path(__file__).parents[2] / "examples" / "export_resnet.py"
# Some 40 steps, so at a higher rate than a whole run's.
RECIPE = ["--epochs", "8", "--learning-rate", "0.01", "--freeze", "layer4.1.*"]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "resnet18.onnx"
    subprocess.run([sys.executable, EXPORT, path], check=True)
    return path


@pytest.fixture
def command(pretrained, tmp_path):
    small = ["--size", "28", "--batch", "32"]
    return [os.environ["TENON_FINE_TUNE_RESNET"], pretrained, write_stripes(tmp_path), *small]


def weights_of(path):
    return {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}


def accuracy_in_onnx_runtime(path, folder):
    pixels = gzip.decompress((folder / "t10k-images-idx3-ubyte.gz").read_bytes())
    grey = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28, 1) / 255
    images = ((grey - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    labels = np.fromfile(folder / "t10k-labels-idx1-ubyte", np.uint8, offset=8)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"images": images.astype(np.float32)})
    assert logits.shape == (len(labels), 10)
    return 100 * np.mean(logits.argmax(1) == labels)


def test_learns_and_saves_a_file_that_onnx_runtime_runs(command, pretrained, tmp_path):
    tuned = tmp_path / "tuned.onnx"
    output = finish([*command, *RECIPE, "--save", tuned])
    assert accuracy_in(output) >= 90
    assert accuracy_in_onnx_runtime(tuned, tmp_path) == pytest.approx(accuracy_in(output), abs=0.01)
    before, after = weights_of(pretrained), weights_of(tuned)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {"conv1.weight", "bn1.running_mean"} <= changed
    assert "layer4.1.conv1.weight" not in changed


def test_resumes_after_ctrl_c(command, tmp_path):
    endless = [*command, "--epochs", "9999", "--freeze", "layer3.*", "layer4.*"]
    check_resuming_after_ctrl_c(endless, "Epoch 1:", tmp_path)


@needs_mpi
def test_learns_on_two_ranks(command, tmp_path):
    tuned = tmp_path / "tuned.onnx"
    finish(on_ranks(2, [*command, *RECIPE, "--save", tuned]))
    assert accuracy_in_onnx_runtime(tuned, tmp_path) >= 90
