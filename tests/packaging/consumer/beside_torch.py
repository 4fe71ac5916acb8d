"""Imports Tenon and PyTorch in the order of the arguments, and has both work on two threads."""

import importlib
import sys
from pathlib import Path

import numpy as np

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
tenon, torch = modules["tenon"], modules["torch"]
# Under OMP_PROC_BIND, a second OpenMP runtime would find itself confined to one CPU by the first.
mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
assert len([path for path in mapped if "libgomp" in path]) == 1, mapped
tenon.set_num_threads(2)
torch.set_num_threads(2)

random = np.random.default_rng(0)
x = random.standard_normal((2, 32, 40, 40), np.float32)
w = random.standard_normal((32, 32, 3, 3), np.float32)
a = random.standard_normal((300, 300))
for backend in ("onednn", "native"):
    tenon.set_backend(backend)
    expected = torch.conv2d(torch.from_numpy(x), torch.from_numpy(w))
    np.testing.assert_allclose(tenon.conv(x, w), expected.numpy(), atol=1e-3)
    np.testing.assert_allclose(tenon.matmul(a, a), a @ a, atol=1e-9)
assert torch.get_num_threads() == 2
