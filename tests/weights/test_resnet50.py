"""The ResNet-50 example on real weights and photos.

Running this file itself, with torch and timm installed, writes PyTorch's logits afresh.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from huggingface_hub import hf_hub_download

MODEL = "timm/resnet50.a1_in1k"
PHOTOS = Path(skimage.data.data_dir)
PYTORCH_LOGITS = Path(__file__).with_name("resnet50_logits.txt")


def input_tensor():
    """A crop of a cat, with no resampling that could differ between libraries."""
    pixels = skimage.data.chelsea()[40:264, 110:334] / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], dtype=np.float32)


@pytest.fixture(scope="module")
def weights():
    return hf_hub_download(MODEL, "model.safetensors")


def run(*arguments, backend="auto", status=0):
    result = subprocess.run(
        [os.environ["TENON_RESNET50"], "--runs", "1", *arguments],
        env={**os.environ, "TENON_BACKEND": backend},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("backend", ["auto", "onednn", "native"])
def test_logits_match_pytorch_and_the_second_run_is_warm(weights, tmp_path, backend):
    np.save(tmp_path / "input.npy", input_tensor())
    logits = tmp_path / "logits.npy"
    output = run(weights, tmp_path / "input.npy", "--save-logits", logits, backend=backend)
    np.testing.assert_allclose(np.load(logits)[0], np.loadtxt(PYTORCH_LOGITS), rtol=0, atol=1e-3)
    assert re.search("Second run:.* 0 cache misses, 0 weight reorders, 0 reference", output)


@pytest.mark.parametrize(
    ("photo", "subject"),
    [("chelsea.png", "cat"), ("coffee.png", "espresso"), ("rocket.jpg", "missile|shuttle")],
)
def test_names_what_a_photo_shows(weights, photo, subject):
    best = re.findall(r"%  (.*) \(class", run(weights, PHOTOS / photo))
    assert len(best) == 5
    assert re.search(subject, " ".join(best))


@pytest.mark.parametrize("photo", ["chelsea.png", "rocket.jpg"])
def test_refuses_a_photo_that_is_cut_off(weights, tmp_path, photo):
    (tmp_path / photo).write_bytes((PHOTOS / photo).read_bytes()[:5000])
    assert "cannot read the photo" in run(weights, tmp_path / photo, status=1)


def test_refuses_files_of_the_wrong_kind(weights):
    assert "neither a JPEG nor a PNG" in run(weights, weights, status=1)
    assert "chelsea.png" in run(PHOTOS / "chelsea.png", status=1)


if __name__ == "__main__":
    import timm
    import torch

    network = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    with torch.inference_mode():
        expected = network(torch.from_numpy(input_tensor()))[0]
    np.savetxt(PYTORCH_LOGITS, expected, "%.6f", header=f"{MODEL} in PyTorch {torch.__version__}")
