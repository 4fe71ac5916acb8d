"""What bf16 and int8 cost trained networks on real inputs."""

import numpy as np
import pytest
from test_real_weights import FOLDER

from benchmarks.accuracy.similarity import similarities
from benchmarks.models.zoo import MODELS


@pytest.mark.parametrize(("name", "way"), [("resnet50", "min_max"), ("minilm", "dynamic")])
def test_bf16_is_close_and_int8_no_worse_than_in_onnx_runtime(name, way):
    results = similarities(MODELS[name], FOLDER, ["min_max"])
    print(results)
    assert min(results["bf16"]) >= 0.999
    for ours in ("Tenon", "Tenon's file in ONNX Runtime"):
        assert np.mean(results[f"{ours}, {way}"]) >= np.mean(results[f"ONNX Runtime, {way}"])
