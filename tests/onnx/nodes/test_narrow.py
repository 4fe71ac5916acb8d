"""Integers of 4 and 16 bits in quantised graphs, held to ONNX Runtime. Weights stay packed."""

import ml_dtypes
import numpy as np
import oracles
import pytest
import sweep
import tenon
from onnx import helper

RANDOM = np.random.default_rng(0)
FOUR_BITS = [np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4)]
node = helper.make_node


def integers(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(info.min, info.max + 1, shape).astype(dtype)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.1, shape).astype(np.float32)


def calls_of(nodes, feeds, weights):
    """Checks the answers, and gives the operators that the compiled model calls."""
    file = sweep.model_of(nodes, feeds, weights, ["y"], 21)
    (right,) = oracles.by_runtime(file, feeds)
    for is_compiled in (False, True):
        model = tenon.load(file.SerializeToString(), compile=is_compiled)
        with tenon.Profiler() as profiler:
            result = model.run(feeds)["y"]
        assert oracles.difference(result, right, right.dtype) is None
    return [call.op for call in profiler.calls()]


@pytest.mark.parametrize("dtype", [*FOUR_BITS, np.dtype(np.int16), np.dtype(np.uint16)])
def test_quantising_saturates_at_the_type(dtype):
    x = (RANDOM.standard_normal((3, 50)) * ml_dtypes.iinfo(dtype).max / 8).astype(np.float32)
    weights = {"scale": np.float32([0.125, 0.25, 0.5]), "zero": integers(dtype, 3)}
    given = ["scale", "zero"]
    there = node("QuantizeLinear", ["x", *given], ["q"], axis=0)
    calls_of([there, node("DequantizeLinear", ["q", *given], ["y"], axis=0)], {"x": x}, weights)
    stated = sweep.element_type(dtype)
    there = node("QuantizeLinear", ["x", "scale"], ["q"], axis=0, output_dtype=stated)
    calls_of([there, node("Cast", ["q"], ["y"], to=1)], {"x": x}, weights)


@pytest.mark.parametrize("dtype", FOUR_BITS)
def test_casts_wrap_and_follow_a_type_through_views(dtype):
    nodes = [
        node("Transpose", ["w"], ["like"]),
        node("CastLike", ["x", "like"], ["q"]),
        node("Cast", ["q"], ["y"], to=6),
    ]
    calls_of(nodes, {"x": np.arange(-20, 21, dtype=np.int32)}, {"w": integers(dtype, 3, 1)})


@pytest.mark.parametrize("dtype", FOUR_BITS)
def test_casts_of_floats_round(dtype):
    there = node("Cast", ["x"], ["q"], to=sweep.element_type(dtype))
    x = np.float32([0, 0.4, 0.5, 0.6, 1.5, 2.5, 6.5, 7.2])
    calls_of([there, node("Cast", ["q"], ["y"], to=6)], {"x": x}, {})


def test_a_block_may_be_far_longer_than_its_row():
    weights = {"w": integers(FOUR_BITS[0], 40, 21), "scale": np.ones((1, 21), np.float32)}
    nodes = [
        node("DequantizeLinear", ["w", "scale"], ["wide"], axis=0, block_size=2**30),
        node("MatMul", ["x", "wide"], ["y"]),
    ]
    x = RANDOM.standard_normal((2, 40), np.float32)
    assert calls_of(nodes, {"x": x}, weights) == ["block_linear"]


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "grid", "options"),
    [
        (FOUR_BITS[0], (3, 21), {"axis": 0, "block_size": 32}),
        (FOUR_BITS[1], (5, 21), {"axis": 0, "block_size": 16}),
        (FOUR_BITS[0], (21,), {"axis": 1}),
        (FOUR_BITS[1], (), {}),
        (np.dtype(np.int8), (2, 21), {"axis": 0, "block_size": 64}),
        (np.dtype(np.uint8), (3, 21), {"axis": 0, "block_size": 32}),
    ],
)
def test_layers_and_tables_stay_packed(dtype, grid, options, has_zero_points):
    weights = {"w": integers(dtype, 75, 21), "scale": scales(*grid)}
    if has_zero_points:
        weights["zero"] = integers(dtype, *grid)
    numbers = [node("DequantizeLinear", list(weights), ["matrix"], **options)]
    x = {"x": RANDOM.standard_normal((40, 75), np.float32)}
    product = node("MatMul", ["x", "matrix"], ["y"])
    assert calls_of([*numbers, product], x, weights) == ["block_linear"]

    numbers.append(node("Transpose", ["matrix"], ["rows"]))
    layer = node("Gemm", ["x", "rows", "bias"], ["y"], transB=1)
    assert calls_of([*numbers, layer], x, weights | {"bias": scales(21)}) == ["block_linear"]
    picks = node("Gather", ["rows", "x"], ["y"])
    assert "block_gather" in calls_of([*numbers, picks], {"x": np.array([[20, -3]])}, weights)


@pytest.mark.parametrize("dtype", FOUR_BITS)
@pytest.mark.parametrize(("gathered", "quantized", "grid"), [(0, 1, (33, 3)), (1, 0, (3, 40))])
def test_gather_block_quantized(dtype, gathered, quantized, grid):
    weights = {"w": integers(dtype, 33, 40), "scale": scales(*grid), "zero": integers(dtype, *grid)}
    options = {"gather_axis": gathered, "quantize_axis": quantized, "block_size": 16}
    inputs = ["w", "x", "scale", "zero"]
    picks = node("GatherBlockQuantized", inputs, ["y"], domain=sweep.MICROSOFT, **options)
    calls_of([picks], {"x": np.array([[32, -3], [0, 7]])}, weights)


def test_a_layer_in_halves_reads_those_on_few_rows():
    weights = {"w": RANDOM.standard_normal((64, 1024)).astype(np.float16)}
    nodes = [node("Cast", ["w"], ["wide"], to=1), node("MatMul", ["x", "wide"], ["y"])]
    for rows, op in ((1, "block_linear"), (40, "linear")):
        x = RANDOM.standard_normal((rows, 64), np.float32)
        assert calls_of(nodes, {"x": x}, weights) == [op]
