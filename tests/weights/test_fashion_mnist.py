"""The Fashion-MNIST example, on small files in the same format."""

import os

import numpy as np
import pytest
from training_runs import (
    accuracy_in,
    check_resuming_after_ctrl_c,
    finish,
    idx,
    needs_mpi,
    on_ranks,
    write_stripes,
)


@pytest.fixture
def folder(tmp_path):
    return write_stripes(tmp_path)


def command(folder):
    return [os.environ["TENON_FASHION_MNIST"], folder, "--batch", "16"]


def run(folder, *arguments, status=0):
    return finish([*command(folder), *arguments], status)


def test_learns_and_resumes_bit_for_bit(folder):
    output = run(folder, "--save", folder / "straight")
    assert accuracy_in(output) >= 90
    resumable = ["--checkpoint", folder / "checkpoint", "--save", folder / "resumed"]
    assert "Stopped after step 13" in run(folder, *resumable, "--stop-at", "13")
    assert "--epochs 4" in run(folder, *resumable, "--epochs", "5", status=1)
    assert "Resuming after step 13" in run(folder, *resumable)
    assert (folder / "resumed").read_bytes() == (folder / "straight").read_bytes()


def test_resumes_after_ctrl_c(folder):
    check_resuming_after_ctrl_c([*command(folder), "--epochs", "9999"], "Epoch 1:", folder)


@needs_mpi
def test_resumes_after_ctrl_c_under_mpirun(folder):
    endless = on_ranks(2, [*command(folder), "--epochs", "9999"])
    check_resuming_after_ctrl_c(endless, "Epoch 1:", folder)


@needs_mpi
def test_learns_on_any_number_of_ranks_in_turn(folder):
    resumable = [*command(folder), "--checkpoint", folder / "checkpoint"]
    finish(on_ranks(3, [*resumable, "--stop-at", "7"]))
    assert "Resuming after step 7" in finish([*resumable, "--stop-at", "9"])
    output = finish(on_ranks(2, resumable))
    assert output.count("Resuming after step 9") == 1
    assert accuracy_in(output) >= 90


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
