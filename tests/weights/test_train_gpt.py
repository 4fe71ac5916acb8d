"""The GPT example, on a text that a tiny model soon knows by heart."""

import os
import re

import pytest
from training_runs import check_resuming_after_ctrl_c, finish

SENTENCE = "pack my box with five dozen liquor jugs\n"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "text").write_text(SENTENCE * 50)
    tiny = ["--layers", "1", "--width", "64", "--context", "16", "--report-every", "50"]
    return [os.environ["TENON_TRAIN_GPT"], tmp_path / "text", *tiny]


def test_learns_and_writes(command, tmp_path):
    sampling = ["--prompt", "pack", "--temperature", "0", "--sample-bytes", "76"]
    output = finish([*command, "--steps", "200", *sampling, "--save", tmp_path / "weights"])
    losses = [float(loss) for loss in re.findall(r"held-out loss ([\d.]+)", output)]
    assert len(losses) == 4
    assert losses[-1] < 0.2 < losses[0]
    assert f"Sample:\n{SENTENCE * 2}" in output
    assert (tmp_path / "weights").exists()


def test_resumes_after_ctrl_c(command, tmp_path):
    check_resuming_after_ctrl_c([*command, "--steps", "999999"], "Step 50:", tmp_path)
    other = [*command, "--steps", "70", "--checkpoint", tmp_path / "interrupted"]
    assert "--steps 999999" in finish(other, status=1)


def test_refuses_what_it_cannot_train_on(command, tmp_path):
    assert "multiple of 32" in finish([*command[:2], "--width", "50", "--context", "8"], status=1)
    (tmp_path / "text").write_text(SENTENCE)
    assert "has 40 bytes, but --context 16 needs 170" in finish(command, status=1)
    (tmp_path / "text").unlink()
    assert str(tmp_path / "text") in finish(command, status=1)
