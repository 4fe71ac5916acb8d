"""Run from the repository's root: python -m pytest benchmarks/calls"""

import pytest
import tenon
import torch

from benchmarks.calls import sweep
from benchmarks.calls.call import FLOATS, Array, Call, Result, measure

# PyTorch has no function on plain tensors for these.
UNMATCHED = {
    "block_gather",
    "block_linear",
    "block_linear_backward",
    "block_lstm",
    "cached_attention",
    "dynamic_quantize",
    "quantize_blocks",
    "quantized_add",
    "quantized_avg_pool",
    "quantized_conv",
    "quantized_linear",
    "quantized_matmul",
    "random",
    "write_to_cache",
}


def first_result(call, backward):
    dtypes = [dtype for dtype in call.dtypes if dtype in FLOATS or not backward]
    return next(filter(None, (measure(call, dtype, backward, 1e-9) for dtype in dtypes)), None)


def test_every_operator_is_timed():
    reached = set()
    for call in sweep.calls():
        results = [first_result(call, False), call.backward and first_result(call, True)]
        assert results[0], call
        for result in filter(None, results):
            assert result.agrees and not result.on_reference, result.label
            reached |= {kernel.op for kernel in result.kernels}
    assert {each.name for each in tenon.operators() if each.backends} - reached == UNMATCHED


@pytest.mark.parametrize("backward", [False, True])
def test_a_wrong_answer_is_marked(backward):
    right = Call("tanh", tenon.tanh, torch.tanh, [Array((50,))])
    wrong = Call("tanh", tenon.sigmoid, torch.tanh, [Array((50,))])
    assert measure(right, "f32", backward, 1e-4).agrees
    result = measure(wrong, "f32", backward, 1e-4)
    assert f"Differs from PyTorch: {result.label}" in sweep.report([result], 1)


def test_the_reference_is_marked():
    call = Call("tanh", tenon.tanh, torch.tanh, [Array((50,))])
    assert not measure(call, "f64", False, 1e-4).on_reference
    with tenon.scope(backend="reference"):
        assert measure(call, "f64", False, 1e-4).on_reference


def test_the_report_puts_the_worst_first_and_leaves_out_short_calls():
    times = {"a f32": (1e-3, 4e-3), "b f32": (3e-3, 1e-3), "c u8": (1e-5, 1e-6)}
    lines = sweep.report([Result(k, *v, [], True) for k, v in times.items()], 5).splitlines()
    assert [line.split(" | ")[0] for line in lines[2:5]] == ["| b f32", "| a f32", ""]
    assert "| f32 | 2 | 1.15 | 1 | 0 |" in lines
    assert "| All | 3 | 0.51 | 1 | 0 |" in lines
