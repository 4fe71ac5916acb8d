"""Run from the repository's root: python -m pytest benchmarks/models"""

import json
import math
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from benchmarks.models import compare, contest, export
from benchmarks.models.runtimes import Case
from benchmarks.models.worker import Contestant, ContestantError, Worker
from benchmarks.models.zoo import MODELS

TINY = """
<ir_version: 8, opset_import: ["" : 17]>
tiny (float[batch, 3, 224, 224] x) => (float[batch, 2, 224, 224] logits)
<float[2, 3, 1, 1] w = {1, 2, 3, 4, 5, 6}> { logits = Conv(x, w) }
"""

MOCK_TENON = """
import onnxruntime, os

class load:
    def __init__(self, path, precision, threads):
        self.session = onnxruntime.InferenceSession(path)

    def run(self, inputs):
        y = self.session.run(None, inputs)[0]
        return {{"logits": {answer}}}
"""


@pytest.fixture
def tiny(tmp_path):
    """A one-node model, cached under the name of one in the zoo."""
    onnx.save(onnx.parser.parse_model(TINY), tmp_path / "unet.onnx")
    return tmp_path / "unet.onnx"


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        ("y", None),
        ("y * 1.001", "wrong answer"),
        ("y * float('nan')", "wrong answer"),
        ("1 / 0", "ZeroDivisionError"),
        ("os._exit(7)", "status 7"),
    ],
)
def test_only_a_right_answer_gets_a_time(tiny, monkeypatch, capsys, answer, failure):
    folder = tiny.parent
    (folder / "tenon.py").write_text(MOCK_TENON.format(answer=answer))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    options = ["--models", "unet", "--peers", "onnxruntime", "--batch", "2", "--seconds", "0"]
    files = [f"--folder={folder}", f"--json={folder}/out.json", f"--svg={folder}/out.svg"]

    assert compare.main(options + files) == int(failure is not None)

    (case,) = json.loads((folder / "out.json").read_text())["cases"]
    ours, peer = case["entries"]
    assert case["flops"] == 2 * (2 * 2 * 224 * 224) * 3
    assert peer["speed"] == 1
    assert "onnxruntime" in "".join(ElementTree.parse(folder / "out.svg").getroot().itertext())
    if failure:
        printed = capsys.readouterr().out
        assert failure in printed and "geometric mean" not in printed
        assert ours["speed"] is None
    else:
        assert ours["speed"] == peer["median_seconds"] / ours["median_seconds"]
        assert f"geometric mean {ours['speed']:.2f}" in capsys.readouterr().out


def test_a_worker_is_stopped_between_turns(tiny):
    with closing(Worker("onnxruntime", Case(MODELS["unet"]), tiny)) as worker:
        worker.call(Contestant.start)
        assert worker.call(Contestant.turn, 0)
        for thread in Path(f"/proc/{worker.process.pid}/task").iterdir():
            assert "T (stopped)" in (thread / "status").read_text()


def test_a_damaged_model_is_named(tiny):
    tiny.write_bytes(b"not a model")
    worker = Worker("onnxruntime", Case(MODELS["unet"]), tiny)
    with closing(worker), pytest.raises(ContestantError, match=tiny.name):
        worker.call(Contestant.start)


def test_outputs_of_another_shape_or_count_never_agree():
    assert contest.difference([np.ones((1, 3))], [np.ones((2, 3))]) == math.inf
    assert contest.difference([np.ones(3)], [np.ones(3), np.ones(3)]) == math.inf


def test_an_interrupted_export_leaves_nothing(tmp_path):
    def write(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export.cached(tmp_path / "model.onnx", write)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("length", [2, 17])
def test_text_is_padded_after_a_full_first_row(length):
    mask = MODELS["minilm"].inputs(4, length)["attention_mask"]
    assert mask[0].all() and mask[:, 0].all() and not mask[1:, -1].any()
