import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SMALL_MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
small (float[batch, 3] x, int64[batch] shift) => (float[batch, 2] z, int64[batch] a)
<float[3, 2] w = {1, -2, 3, -4, 5, -6}> {
  product = MatMul(x, w)
  z = Relu(product)
  a = Add(shift, shift)
}
"""


@pytest.fixture
def normal():
    """Gives seeded f32 arrays of a shape."""
    random = np.random.default_rng(7)
    return lambda *shape: random.standard_normal(shape, np.float32)


@pytest.fixture
def small_model():
    import onnx.parser

    return onnx.parser.parse_model(SMALL_MODEL)


@pytest.fixture
def run_script():
    """Runs code in a new interpreter, which must end in good order and in silence."""

    def run(code, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
