"""The right answers to a case, and how near to them a result must be.

f16 and bf16 go through an oracle as f32 and are rounded once, which is what one node promises.
"""

import warnings

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from table import F32, F64, FLOATS, HALVES

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

errors = onnxruntime.capi.onnxruntime_pybind11_state
REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
    RuntimeError,  # It cannot hand bf16 to NumPy.
)

# What the steps of one node may lose, as a share of the size of its ordinary results.
NOISE = {F32: 4e-6, F64: 1e-12}


def widened(array):
    return array.astype(F32) if array.dtype in HALVES else array


def by_runtime(model, feeds):
    # It starts at opset 7, and refuses the attributes that went with opset 6.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    return onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS).run(None, feeds)


def by_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def answers(case):
    """The outputs in whatever dtypes the oracle gives them, and its name."""
    oracle = case.row.oracle
    if callable(oracle):
        outputs = oracle(*(None if array is None else widened(array) for array, _ in case.inputs))
        return (outputs if isinstance(outputs, tuple) else [outputs]), "the row"
    if oracle != "reference":
        try:
            return by_runtime(*case.model(widened)), "ONNX Runtime"
        except REFUSALS:
            if oracle == "runtime":
                model = case.model(lambda x: x.astype(F32) if x.dtype == case.dtype else widened(x))
                return by_runtime(*model), "ONNX Runtime in f32"
    return by_reference(*case.model(widened)), "the reference evaluator"


def expected(case, model):
    """Pairs of an output and the dtype that ONNX infers for it, and the oracle's name."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        outputs, name = answers(case)
    pairs = []
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for output, value in zip(map(np.asarray, outputs), inferred, strict=True):
        known = value.type.tensor_type.elem_type
        fallback = case.dtype if case.dtype in HALVES and output.dtype == F32 else output.dtype
        pairs.append((output, helper.tensor_dtype_to_np_dtype(known) if known else fallback))
    return pairs, name


def difference(result, right, dtype, inner_noise=0):
    """What is wrong with a result, or None."""
    if (result.dtype, result.shape) != (dtype, right.shape):
        return f"{result.dtype}{list(result.shape)} is not {dtype}{list(right.shape)}"
    with np.errstate(all="ignore"):
        rounded = right.astype(dtype)
        is_right = result == rounded
        if dtype in FLOATS:
            got, want = result.astype(F64), rounded.astype(F64)
            noise = inner_noise + NOISE[F64 if dtype == F64 and right.dtype != F32 else F32]
            info = ml_dtypes.finfo(dtype)
            ordinary = np.abs(want[np.abs(want) < 10]).max(initial=0)
            # One step of the dtype, since noise can decide which way a result rounds.
            bound = (noise + float(info.eps)) * np.abs(want) + noise * ordinary + float(info.tiny)
            is_right |= np.isfinite(want) & (np.abs(got - want) <= bound)
            is_right |= np.isnan(got) & np.isnan(want)
    if np.all(is_right):
        return None
    wrong = np.flatnonzero(~is_right)[:4]
    return f"at {wrong}, {result.ravel()[wrong].tolist()} is not {rounded.ravel()[wrong].tolist()}"
