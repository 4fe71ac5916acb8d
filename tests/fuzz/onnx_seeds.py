"""Writes ONNX's small node cases as the fuzzer's first models: onnx_seeds.py FOLDER"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.loader

MAX_BYTES = 8192


def with_constants(model, arrays):
    """Makes the inputs that give shapes, axes and indices part of the file, where they mutate."""
    graph = model.graph
    for declared, array in list(zip(graph.input, arrays, strict=False)):
        if isinstance(array, np.ndarray | np.generic) and array.size <= 8:
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(array), declared.name))
            graph.input.remove(declared)
    return model


def main():
    warnings.simplefilter("ignore")  # Making the cases divides by zero on purpose.
    for case in onnx.backend.test.loader.load_model_tests(kind="node"):
        content = with_constants(case.model, case.data_sets[0][0]).SerializeToString()
        if len(content) <= MAX_BYTES:
            Path(sys.argv[1], case.name).write_bytes(content)


if __name__ == "__main__":
    main()
