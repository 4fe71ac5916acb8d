"""Run from the repository's root: python -m pytest benchmarks/models"""

import numpy as np
import onnx
import pytest

from benchmarks.models import scaling


def rehearsal(serial, *regions):
    rows, clock = [], 0.0
    for region in regions:
        for index, seconds in enumerate(region):
            rows.append((index, clock, clock + seconds))
            clock += seconds
    return scaling.Rehearsal(clock + serial, np.array(rows), [])


def test_a_region_lasts_as_long_as_its_slowest_part_usually_does():
    usual = rehearsal(5, [1, 3, 2], [4, 4])
    disturbed = [rehearsal(5, [90, 3, 2], [4, 4]), rehearsal(5, [1, 3, 2], [4, 70])]
    prediction = scaling.predict([usual, *disturbed])
    assert prediction.work.tolist() == [6, 8]
    assert prediction.seconds == pytest.approx(5 + 3 + 4, abs=1e-4)


def test_a_real_model_is_shared_among_all_threads_and_answers_alike(tmp_path, capsys):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        two (float[batch, 3, 224, 224] x) => (float[batch, 32, 110, 110] logits) {
            y = Conv <strides = [2, 2]> (x, first)
            logits = Conv(y, second)
        }""")
    for name, shape in (("first", (32, 3, 2, 2)), ("second", (32, 32, 3, 3))):
        weight = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "unet.onnx")

    options = ["--models", "unet", "--threads", "5", "--rounds", "1", "--steps"]
    assert scaling.main([*options, f"--folder={tmp_path}"]) == 0
    printed = capsys.readouterr()
    assert "| unet | 5 |" in printed.out and "conv" in printed.err

    run = scaling._network(scaling.MODELS["unet"], tmp_path, 5)
    run()
    assert scaling.rehearse(run).parts[:, 0].max() == 4
