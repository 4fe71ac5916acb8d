"""A user's script, with nothing installed but Tenon and NumPy. Leaves relu.onnx and x.npy."""

from pathlib import Path

import numpy as np
import tenon
import tenon.onnx_backend

# The ONNX file of y = Relu(x) on 1x1x2x2 floats.
TYPE = b"\x12\x16\x0a\x14\x08\x01\x12\x10" + b"".join(
    b"\x0a\x02\x08" + bytes([size]) for size in (1, 1, 2, 2)
)
NODE = b"\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
GRAPH = NODE + b"\x12\x04relu\x5a\x1b\x0a\x01x" + TYPE + b"\x62\x1b\x0a\x01y" + TYPE
Path("relu.onnx").write_bytes(b"\x08\x08\x3a" + bytes([len(GRAPH)]) + GRAPH + b"\x42\x02\x10\x11")

x = np.array([1, -2, 3, -4], np.float32).reshape(1, 1, 2, 2)
tenon.save_npy("x.npy", x)
assert tenon.load("relu.onnx").run({"x": x})["y"].ravel().tolist() == [1, 0, 3, 0]
assert tenon.conv(x, tenon.full((1, 1, 1, 1), 2)).tolist() == (2 * x).tolist()
assert tenon.system_info().onednn
