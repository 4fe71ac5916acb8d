"""Quantisation, with ONNX Runtime's integer operators and PyTorch's layers on real numbers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from cases import Case, integers, tensor, uniform
from onnx_node import onnx_node
from torch.nn import functional

f32 = partial(tensor, dtype=torch.float32)
u8 = partial(tensor, dtype=torch.uint8)
i8 = partial(tensor, dtype=torch.int8)
unsigned = partial(integers, high=256, dtype=torch.uint8)
signed = partial(integers, low=-128, high=128, dtype=torch.int8)


def real(values: torch.Tensor, scale: torch.Tensor, zero_point: torch.Tensor) -> torch.Tensor:
    """The numbers that integers stand for."""
    return (values.double() - zero_point.double()) * scale.double()


def rounded(y: torch.Tensor, scale: torch.Tensor, zero_point: torch.Tensor) -> torch.Tensor:
    """ONNX Runtime's quantisation of y."""
    result: torch.Tensor = onnx_node("QuantizeLinear", 1)(y.float(), scale, zero_point)[0]
    return result


def affine_cases() -> Iterator[Case]:
    """Ties, saturation, and each way to spread a scale."""
    ties = f32([-300, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 300])
    yield Case("quantize_affine", [ties, f32(1), u8(3)], onnx_node("QuantizeLinear", 1))
    grid = [f32([0.01, 0.02, 0.3]), i8([-5, 0, 9])]
    yield Case("quantize_affine", [uniform(2, 3, 2).float(), *grid], onnx_node("QuantizeLinear", 1))
    yield Case("dequantize_affine", [signed(2, 3, 2), *grid], onnx_node("DequantizeLinear", 1))
    yield Case(
        "dequantize_affine",
        [unsigned(2, 5), uniform(2, 3, low=0.1).float(), unsigned(2, 3)],
        lambda x, *grid: real(x, *(g.repeat_interleave(2, 1)[:, :5] for g in grid)).float(),
        block_size=2,
    )
    for x in (uniform(9), uniform(4, low=1), uniform(4, high=-1)):
        yield Case("dynamic_quantize", [x.float()], onnx_node("DynamicQuantizeLinear", 3))


def integer_case(op: str, node: Callable[..., Any], inputs: list[Any], **options: Any) -> Case:
    """A layer that gives i32 sums."""
    x, weight, *zero_points = inputs
    spread = [x, weight, None, zero_points[0], None, zero_points[1]]
    return Case(op, spread, lambda *_: node(*inputs), **options)


def layer_cases() -> Iterator[Case]:
    """Integer sums, and whole layers with bias, residual and activation."""
    operands = [unsigned(1, 4, 3, 4), unsigned(2, 2, 2, 3), u8(9), u8(130)]
    node = onnx_node("ConvInteger", 1, pads=[1, 1, 1, 1], group=2)
    yield integer_case("quantized_conv", node, operands, padding=[1], groups=2)
    operands = [unsigned(2, 1, 2, 3), unsigned(2, 3, 2), u8(200), u8(140)]
    yield integer_case("quantized_matmul", onnx_node("MatMulInteger", 1), operands)

    x = [unsigned(3, 5), f32(0.02), u8(100)]
    weight, scales, zeros = signed(2, 5), f32([0.01, 0.03]), i8([0, -7])
    bias, residual, y = f32([0.5, -1]), [signed(3, 2), f32(0.01), i8(4)], [f32(0.05), u8(11)]
    real_weight = real(weight, scales[:, None], zeros[:, None])
    result = functional.linear(real(*x), real_weight, bias.double()) + real(*residual)
    inputs = [x[0], weight, *x[1:], scales, zeros, bias, *residual, *y]
    yield Case("quantized_linear", inputs, lambda *_: rounded(result.relu(), *y), activation="relu")
    yield Case(
        "quantized_linear",
        [uniform(3, 5).float(), weight, None, None, scales, zeros],
        lambda x, *_: functional.linear(x.double(), real_weight).float(),
    )


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    yield from affine_cases()
    yield from layer_cases()
    a, y = [unsigned(1, 2, 4, 4), f32(0.03), u8(90)], [f32(0.041), i8(-20)]
    b = [signed(1, 2, 4, 4), f32(0.017), i8(3)]
    yield Case("quantized_add", [*a, *b, *y], lambda *_: rounded(real(*a) + real(*b), *y))
    means = functional.avg_pool2d(real(*a), 3, 1)
    yield Case(
        "quantized_avg_pool", [*a, *y], lambda *_: rounded(means, *y), kernel=[3, 3], stride=[1]
    )
