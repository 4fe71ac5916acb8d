"""Resizing, against PyTorch, and against ONNX's reference for the options that only ONNX has."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from cases import Case, gradients, uniform
from onnx import helper
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

ONNX_COORDINATES = {"crop": "tf_crop_and_resize"}
ONNX_ROUNDING = {"half_down": "round_prefer_floor", "half_up": "round_prefer_ceil"}


def pytorch_cases(x: torch.Tensor, theirs: dict[str, Any], **attributes: Any) -> list[Case]:
    """The forward case and the backward one."""
    function = partial(
        functional.interpolate,
        size=attributes.get("size"),
        scale_factor=attributes.get("scale"),
        antialias=attributes.get("antialias", False),
        **theirs,
    )
    dy = uniform(*function(x).shape)
    backward = partial(gradients, function, [x])
    return [
        Case("resize", [x], function, **attributes),
        Case("resize_backward", [dy], backward, x_shape=list(x.shape), **attributes),
    ]


def onnx_case(x: torch.Tensor, coordinates: str, **attributes: Any) -> Case:
    """Resizes the last two axes by scales that f32 holds exactly."""
    rounding = attributes.get("rounding", "floor")
    node = helper.make_node(
        "Resize",
        ["x", "roi", "scales"],
        ["y"],
        mode=attributes.get("mode", "nearest"),
        coordinate_transformation_mode=ONNX_COORDINATES.get(coordinates, coordinates),
        nearest_mode=ONNX_ROUNDING.get(rounding, rounding),
        antialias=int(attributes.get("antialias", False)),
        exclude_outside=int(attributes.get("exclude_outside", False)),
        cubic_coeff_a=attributes.get("cubic_coefficient", -0.75),
        extrapolation_value=attributes.get("crop_fill", 0.0),
    )
    start, end = attributes.get("crop_start", [0, 0]), attributes.get("crop_end", [1, 1])
    feeds = {
        "x": x.numpy(),
        "roi": np.array([0, 0, *start, 1, 1, *end], np.float64),
        "scales": np.array([1, 1, *attributes["scale"]], np.float32),
    }
    outputs: Any = ReferenceEvaluator(node).run(None, feeds)
    y = torch.from_numpy(outputs[0])
    return Case("resize", [x], lambda _: y, coordinates=coordinates, **attributes)


def pytorch_quirks() -> Iterator[Case]:
    """Where PyTorch departs from the formula that a mode's name suggests."""
    x = uniform(1, 1, 9, 11)
    cubic: dict[str, Any] = {"mode": "cubic", "cubic_coefficient": -0.5}
    corners: dict[str, Any] = {"coordinates": "align_corners", "antialias": True}
    for size in ([4, 5], [1, 13]):
        theirs = {"mode": "bilinear", "align_corners": True}
        yield from pytorch_cases(x, theirs, size=size, mode="linear", **corners)
    theirs = {"mode": "bicubic", "align_corners": True}
    yield from pytorch_cases(x, theirs, size=[4, 5], **cubic, **corners)
    # The first axis keeps its size. PyTorch skips it, though not in its backward pass.
    yield pytorch_cases(x, {"mode": "bicubic"}, scale=[1.1, 0.5], antialias=True, **cubic)[0]
    # Position 20 is whole, but not in f32.
    yield from pytorch_cases(
        uniform(1, 1, 1, 2), {"mode": "nearest-exact"}, size=[1, 41], coordinates="tf_half_pixel"
    )


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(1, 1, 4, 7)
    targets: list[dict[str, Any]] = [{"size": [6, 3]}, {"size": [1, 7]}, {"scale": [1.2, 0.6]}]
    for target in targets:
        yield from pytorch_cases(x, {"mode": "nearest"}, **target)
        yield from pytorch_cases(x, {"mode": "bilinear"}, mode="linear", **target)
        yield from pytorch_cases(x, {"mode": "bicubic"}, mode="cubic", **target)
        corners = {"mode": "bilinear", "align_corners": True}
        yield from pytorch_cases(x, corners, mode="linear", coordinates="align_corners", **target)
    size = [6, 3]
    yield from pytorch_cases(x, {"mode": "nearest-exact"}, size=size, coordinates="tf_half_pixel")
    yield from pytorch_cases(x, {"mode": "bilinear"}, size=size, mode="linear", antialias=True)
    yield from pytorch_cases(
        x, {"mode": "bicubic"}, size=size, mode="cubic", antialias=True, cubic_coefficient=-0.5
    )
    yield from pytorch_cases(uniform(1, 2, 5), {"mode": "linear"}, size=[8], mode="linear")
    yield from pytorch_cases(
        uniform(1, 1, 2, 3, 2), {"mode": "trilinear"}, size=[3, 2, 3], mode="linear"
    )

    # ONNX evaluates its cubic filter in f32, which is exact only at short binary fractions.
    scale = [2.0, 0.625]
    for rounding in ("floor", "ceil", "half_down", "half_up"):
        yield onnx_case(x, "asymmetric", scale=scale, rounding=rounding)
    for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"):
        yield onnx_case(x, coordinates, scale=[0.25, 1.25], mode="linear")
    for mode in ("linear", "cubic"):
        yield onnx_case(x, "half_pixel", scale=scale, mode=mode, antialias=True)
    yield onnx_case(
        x,
        "half_pixel",
        scale=[2.0, 0.5],
        mode="cubic",
        exclude_outside=True,
        cubic_coefficient=-0.5,
    )
    crop = {"crop_start": [0.25, -0.5], "crop_end": [1.25, 0.75], "crop_fill": 10.0}
    yield onnx_case(x, "crop", scale=scale, mode="linear", **crop)
    yield from pytorch_quirks()
