"""`pad` and `clip` for the 64-bit integers that their attributes, which are f64, would round."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, ParamSpec

from tenon import ops
from tenon._array import NDArray
from tenon._creation import ones
from tenon._exchange import convert

Parameters = ParamSpec("Parameters")


def would_round(value: object) -> bool:
    return (
        isinstance(value, Integral) and 2**53 < abs(int(value)) < 2**64 and abs(int(value)) != 2**63
    )


def exactly(
    function: Callable[Parameters, NDArray], composed: Callable[..., NDArray]
) -> Callable[Parameters, NDArray]:
    """Gives `function`, which leaves a call with such a value on such an array to `composed`."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> NDArray:
        if any(map(would_round, (*arguments, *keywords.values()))):
            named = inspect.signature(function).bind(*arguments, **keywords).arguments
            x = convert(named.pop("x"))
            if x.dtype in ("i64", "u64"):
                output = {"out": named.pop("out", None), "request": named.pop("request", "write")}
                if output["request"] == "in_place" and output["out"] is None:
                    output["out"] = x
                return composed(x, output, **named)
        return function(*arguments, **keywords)

    return call


def composed_pad(x: NDArray, output: dict[str, Any], value: int = 0, **options: Any) -> NDArray:
    is_kept = ops.pad(ones(x.shape, "bool"), **options)
    return ops.where(is_kept, ops.pad(x, **options), value, **output)


def composed_clip(x: NDArray, output: dict[str, Any], min: Any = None, max: Any = None) -> NDArray:
    raised = ops.maximum(x, min) if would_round(min) else ops.clip(x, min=min)
    if would_round(max):
        return ops.minimum(raised, max, **output)
    return ops.clip(raised, max=max, **output)


pad = exactly(ops.pad, composed_pad)
clip = exactly(ops.clip, composed_clip)
