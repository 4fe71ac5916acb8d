"""Runs the examples that train, as a user would from a terminal."""

import gzip
import os
import re
import signal
import struct
import subprocess

import numpy as np
import pytest

needs_mpi = pytest.mark.skipif(not os.environ.get("TENON_MPIRUN"), reason="needs TENON_WITH_MPI")


def idx(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


def write_stripes(folder):
    """Noise with a bright stripe whose place gives the class; images gzipped, labels plain."""
    random = np.random.default_rng(0)
    for split, count in (("train", 160), ("t10k", 30)):
        labels = random.integers(10, size=count, dtype=np.uint8)
        images = random.integers(64, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(idx(labels))
    return folder


def accuracy_in(output):
    return float(re.search(r"Test accuracy: (.*)%", output)[1])


def on_ranks(ranks, command):
    return [os.environ["TENON_MPIRUN"], "-np", str(ranks), *command]


def finish(command, status=0):
    """Gives all that the command prints."""
    result = subprocess.run(command, capture_output=True, check=False)
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == status, output
    return output


def interrupt(command, report):
    """Presses Ctrl-C once a line has `report`, and gives the step after which it stopped."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert any(report in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    return int(re.search(r"Stopped after step (\d+)", output)[1])


def check_resuming_after_ctrl_c(command, report, folder):
    """The command must be one that would run for long."""
    resumable = [*command, "--checkpoint", folder / "interrupted"]
    stopped = interrupt(resumable, report)
    further = ["--stop-at", str(stopped + 3)]
    assert f"Resuming after step {stopped}\n" in finish([*resumable, *further])
    finish([*command, "--checkpoint", folder / "uninterrupted", *further])
    assert (folder / "interrupted").read_bytes() == (folder / "uninterrupted").read_bytes()
