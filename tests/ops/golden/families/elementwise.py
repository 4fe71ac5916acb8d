"""Activations, unary and binary operators."""

from collections.abc import Iterator
from functools import partial
from math import inf, nan
from typing import Any

import torch
from cases import Case, Function, gradients, integers, tensor, uniform
from torch.nn import functional

ACTIVATIONS: list[tuple[str, Function, dict[str, Any]]] = [
    ("relu", torch.relu, {}),
    ("leaky_relu", functional.leaky_relu, {}),
    ("leaky_relu", partial(functional.leaky_relu, negative_slope=0.3), {"slope": 0.3}),
    ("elu", partial(functional.elu, alpha=0.5), {"alpha": 0.5}),
    ("selu", torch.selu, {}),
    ("celu", partial(torch.celu, alpha=2), {"alpha": 2.0}),
    ("gelu", functional.gelu, {}),
    ("gelu_tanh", partial(functional.gelu, approximate="tanh"), {}),
    ("silu", functional.silu, {}),
    ("sigmoid", torch.sigmoid, {}),
    ("tanh", torch.tanh, {}),
    ("softplus", partial(functional.softplus, beta=2), {"beta": 2.0}),
    ("softsign", functional.softsign, {}),
    ("mish", functional.mish, {}),
    ("hard_sigmoid", functional.hardsigmoid, {}),
    ("hard_swish", functional.hardswish, {}),
    ("clip", partial(torch.clamp, min=0, max=3), {"min": 0.0, "max": 3.0}),
    ("clip", partial(torch.clamp, max=0.5), {"max": 0.5}),
    ("clip", partial(torch.clamp, min=2, max=1), {"min": 2.0, "max": 1.0}),
]
UNARY = """exp log sqrt reciprocal erf negative abs sign floor ceil round sin cos tan asin acos atan
    sinh cosh asinh acosh atanh is_nan is_inf logical_not expm1 log1p log2 log10 rsqrt square trunc
    isfinite"""
BINARY = """add subtract multiply minimum maximum equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor remainder fmod floor_divide"""
RENAMED = {"is_nan": "isnan", "is_inf": "isinf", "equal": "eq"}


def like_named(name: str, *inputs: torch.Tensor) -> Case:
    """A case for an operator that PyTorch has under much the same name."""
    return Case(name, inputs, getattr(torch, RENAMED.get(name, name)))


def activation_cases() -> Iterator[Case]:
    """Each activation and its backward operator, at the corners too."""
    x = tensor([-7, -3, -1.3, -0.2, 0, 0.4, 1.7, 3, 7])
    dy = uniform(9)
    for name, function, attributes in ACTIVATIONS:
        yield Case(name, [torch.cat([x, tensor([nan, inf, -inf])])], function, **attributes)
        saved = function(x) if name in {"relu", "sigmoid", "tanh"} else x
        expected = gradients(function, [x], dy)
        yield Case(f"{name}_backward", [dy, saved], lambda *_, dx=expected: dx, **attributes)


def integer_cases() -> Iterator[Case]:
    """Signs, wrapping and shifts beyond the width."""
    a = tensor([-128, -7, -1, 0, 7, 127], torch.int8)
    b = tensor([[-3], [2]], torch.int8)
    for name in [*BINARY.split(), "bitwise_and", "bitwise_or", "bitwise_xor", "pow"]:
        yield like_named(name, a, b)
    for name in ["relu", "negative", "abs", "sign", "floor", "square", "bitwise_not"]:
        yield like_named(name, a)
    yield like_named("bitwise_not", tensor([True, False], torch.bool))
    yield Case("divide", [a, b], partial(torch.div, rounding_mode="trunc"))
    yield Case("clip", [a], partial(torch.clamp, min=-5, max=100), min=-5, max=100)
    shifts = tensor([[-1], [3], [9]], torch.int8)
    yield Case("shift_left", [a, shifts], torch.bitwise_left_shift)
    yield Case("shift_right", [a, shifts], torch.bitwise_right_shift)


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    yield from activation_cases()
    yield from integer_cases()
    for name in UNARY.split():
        yield like_named(name, tensor([-2.5, -1, -0.3, 0, 0.5, 1, 1.5, 2.7, nan, inf, -inf]))
    a = tensor([-2.5, 0, 1.5, 4, nan, inf])
    b = tensor([[-2], [0], [1.5], [nan], [-inf]])
    for name in [*BINARY.split(), "divide", "pow", "atan2", "hypot", "logaddexp", "copysign"]:
        yield like_named(name, a, b)
    yield Case(
        "replace_non_finite",
        [b, tensor(3.0)],
        lambda x, _: x.nan_to_num(3, 5, -7),
        posinf=5,
        neginf=-7,
    )
    x = uniform(1, 3, 2)
    yield Case("prelu", [x, uniform(3, 1)], lambda x, slope: torch.prelu(x, slope.flatten()))
    yield like_named("where", integers(3, 1, high=2, dtype=torch.bool), x, uniform(2))
    yield Case("add_n", [uniform(2, 2) for _ in range(3)], lambda a, b, c: a + b + c)
