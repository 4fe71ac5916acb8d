"""ONNX's backend tests, and what becomes of each in Tenon."""

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.backend.test
import onnx.backend.test.loader
import onnx.numpy_helper
import tenon
import tenon.onnx_backend

ROOT = Path(__file__).resolve().parents[3]
PASSING = Path(__file__).with_name("passing.txt")
DATA = Path(onnx.backend.test.loader.DATA_DIR)

# Today's onnx package lacks the cases that PyTorch exported, so they come from an older one.
OLDER_ONNX = Path(os.environ.get("OLDER_ONNX", ROOT / "build" / "older-onnx"))
FETCH_OLDER_ONNX = f"pip install --no-deps --target {OLDER_ONNX} onnx==1.22.0"
PYTORCH_KINDS = ("pytorch-converted", "pytorch-operator")
KINDS = ("node", *PYTORCH_KINDS, "simple", "light")


@dataclass
class Case:
    name: str
    model: Any
    data_sets: Any
    """Pairs of inputs and expected outputs, each an array, a TensorProto or the path of one."""
    rtol: float
    atol: float


def _stored_case(test: Any) -> Case:
    folder = Path(test.model_dir)
    data_sets = [
        [sorted(data.glob(f"{role}_*.pb"), key=_number) for role in ("input", "output")]
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(test.name, onnx.load(folder / "model.onnx"), data_sets, test.rtol, test.atol)


def _number(path: Path) -> int:
    return int(path.stem.rpartition("_")[2])


def _light_case(test: Any) -> Case:
    model = onnx.load(DATA / "light" / f"light_{test.model_name}.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    generate = onnx.backend.test.BackendTest.generate_dummy_data
    inputs = [generate(value) for value in model.graph.input if value.name not in weights]
    outputs = [DATA / "light" / f"light_{test.model_name}_output_0.pb"]
    return Case(test.name, model, [(inputs, outputs)], test.rtol, test.atol)


def cases_of(kind: str) -> Iterator[Case]:
    data = OLDER_ONNX / "onnx/backend/test/data" if kind in PYTORCH_KINDS else DATA
    if not data.is_dir():
        raise FileNotFoundError(f"the {kind} cases are missing; run: {FETCH_OLDER_ONNX}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases divides by zero on purpose.
        tests = onnx.backend.test.loader.load_model_tests(
            str(data), "real" if kind == "light" else kind
        )
    for test in sorted(tests, key=lambda test: test.name):
        if kind == "node":
            yield Case(test.name, test.model, test.data_sets, test.rtol, test.atol)
        else:
            yield _light_case(test) if kind == "light" else _stored_case(test)


def all_cases() -> dict[str, Case]:
    """Every case, by a name such as node/test_abs."""
    return {f"{kind}/{case.name}": case for kind in KINDS for case in cases_of(kind)}


def is_random(case: Case) -> bool:
    """Whether its outputs are one draw from NumPy's generator, which no runtime can repeat."""
    return bool(re.fullmatch(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)", case.name))


def _array(value: Any) -> Any:
    if isinstance(value, Path):
        value = onnx.load_tensor(value)
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def refusal_of(case: Case, **options: Any) -> str | None:
    """Why the case does not count as passed, or None if it does. Anything else raises."""
    try:
        model = tenon.onnx_backend.prepare(case.model, **options)
        for inputs, expected in case.data_sets:
            outputs = list(model.run([_array(value) for value in inputs]))
            wanted = [_array(value) for value in expected]
            if is_random(case):
                assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in wanted]
                return "its outputs are random"
            onnx.backend.test.BackendTest.assert_similar_outputs(
                wanted, outputs, case.rtol, case.atol
            )
    except tenon.Unsupported as refusal:
        return str(refusal)
    return None
