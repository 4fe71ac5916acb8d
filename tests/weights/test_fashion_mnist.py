"""The Fashion-MNIST example, on small files in the same format."""

import gzip
import os
import re
import struct
import subprocess

import numpy as np
import pytest


def idx(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


@pytest.fixture
def folder(tmp_path):
    """Noise with a bright stripe whose place gives the class; images gzipped, labels plain."""
    random = np.random.default_rng(0)
    for split, count in (("train", 160), ("t10k", 30)):
        labels = random.integers(10, size=count, dtype=np.uint8)
        images = random.integers(64, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        (tmp_path / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(idx(labels))
    return tmp_path


def run(folder, *arguments, status=0):
    command = [os.environ["TENON_FASHION_MNIST"], folder, "--batch", "16", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def test_learns_and_resumes_bit_for_bit(folder):
    output = run(folder, "--save", folder / "straight")
    assert float(re.search(r"Test accuracy: (.*)%", output)[1]) >= 90
    resumable = ["--checkpoint", folder / "checkpoint", "--save", folder / "resumed"]
    assert "Stopped after step 13" in run(folder, *resumable, "--stop-at", "13")
    assert "--epochs 4" in run(folder, *resumable, "--epochs", "5", status=1)
    assert "Resuming after step 13" in run(folder, *resumable)
    assert (folder / "resumed").read_bytes() == (folder / "straight").read_bytes()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("train-images-idx3-ubyte.gz", lambda data: data[:-100], "train-images"),
        ("train-labels-idx1-ubyte", lambda data: data[:-1], "train-labels"),
        ("train-labels-idx1-ubyte", lambda data: data[:6], "cut off"),
        ("train-labels-idx1-ubyte", lambda data: b"<html>" + data, "not an IDX file"),
        ("t10k-labels-idx1-ubyte", lambda data: data[:-1] + b"\x0a", "0 to 9"),
        ("t10k-labels-idx1-ubyte", lambda _: idx(np.zeros(29, np.uint8)), "[29]"),
    ],
)
def test_refuses_damaged_data(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert message in run(folder, status=1)


def test_says_where_to_get_the_data(tmp_path):
    assert "dataset-fashion-mnist" in run(tmp_path / "missing", status=1)
    assert "train-images-idx3-ubyte" in run(tmp_path, status=1)
