from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks.models import changing
from benchmarks.models.workloads import WORKLOADS, Workload

TINY = """
<ir_version: 8, opset_import: ["" : 17]>
tiny (float[length] x) => (float[length] y) { y = Tanh(x) }
"""

MOCK_TENON = """
import numpy

class load:
    def __init__(self, path, **options): ...

    def run(self, inputs):
        y = numpy.tanh(inputs["x"])
        return {{"y": {answer}}}
"""


def tiny_file(folder):
    onnx.save(onnx.parser.parse_model(TINY), folder / "tiny.onnx")
    return folder / "tiny.onnx"


def drive(session, random):
    for length in range(1, 15):
        yield session({"x": random.standard_normal(length, np.float32)})[0]


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("y * 1.01", 1), ("y[:13]", 1)])
def test_every_output_is_checked(answer, status, tmp_path, monkeypatch, capsys):
    (tmp_path / "tenon.py").write_text(MOCK_TENON.format(answer=answer))
    # Workers import the mock, and this module for its workload.
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parent}")
    monkeypatch.setitem(WORKLOADS, "tiny", Workload("tiny", "Tiny", tiny_file, drive))
    words = ["--workloads", "tiny", "--peers", "--passes", "2", "--folder", str(tmp_path)]
    assert changing.main(words) == status
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| Tiny")]
    assert ["wrong answer" in row for row in rows] == [bool(status), False]
