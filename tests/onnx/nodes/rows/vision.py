"""Resizing, sampling and detection."""

import itertools

import numpy as np
from table import (
    F16,
    F32,
    FLOATS,
    I8,
    I64,
    INTEGERS,
    U8,
    Any,
    As,
    N,
    Of,
    X,
    f32,
    node,
)

COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
NONE = f32([])
WEIGHS = "the reference multiplies the nearest element, as a double, by 1 and the others by 0"


def resize(x, scales=NONE, sizes=None, coordinates="half_pixel", region=NONE, **attributes):
    inputs = (x, region, f32(scales)) + (() if sizes is None else (sizes,))
    return node("Resize", *inputs, coordinate_transformation_mode=coordinates, **attributes).at(11)


def resizes():
    image = X(N, 2, 4, 6)
    yield resize(Any(N, 2, 4, 6), [1, 1, 2, 0.5]).expect(
        lambda x, *_: x.repeat(2, 2)[..., ::2], WEIGHS
    )
    yield (
        resize(Any(1, 1, N, 2), sizes=[1, 1, 6, 1])
        .never_empty()
        .expect(lambda x, *_: x.repeat(6 // x.shape[2], 2)[..., :1], WEIGHS)
    )
    for mode, coordinates in itertools.product(("linear", "cubic"), COORDINATES):
        row = resize(image, [1, 1, 2, 0.5], None, coordinates, mode=mode).of(*FLOATS)
        yield row.by_runtime("its cubic filter is in f32") if mode == "cubic" else row
        yield resize(X(1, 1, 5, 7), NONE, [1, 1, 1, 9], coordinates, mode=mode).of(F32)
        row = resize(X(1, 1, 9, 11), NONE, [1, 1, 4, 5], coordinates, mode=mode, antialias=1)
        yield row.at(18).of(F32)
    yield (
        resize(image, [1, 1, 1.3, 0.6], None, "half_pixel_symmetric", mode="linear").at(19).of(F32)
    )
    yield resize(
        X(1, 1, 4, 6), [1, 1, 2, 2], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5
    ).of(F32)
    for policy in ("not_larger", "not_smaller"):
        yield (
            resize(X(1, 1, 4, 6), NONE, [3, 7], axes=[2, 3], keep_aspect_ratio_policy=policy)
            .at(18)
            .of(F32, U8)
        )
    yield resize(Any(1, 1, 4, 6), [1, 1, 2, 0.5], None, "tf_half_pixel_for_nn").at(11, 11).of(F32)
    for mode in ("nearest", "linear"):
        crop = {"region": f32([0, 0, 0.2, -0.25, 1, 1, 0.8, 1]), "extrapolation_value": 7.0}
        yield resize(X(1, 1, 6, 5), NONE, [1, 1, 4, 6], "tf_crop_and_resize", mode=mode, **crop).of(
            F32
        )

    # Scales that f32 does not hold.
    ramp = Of(np.arange(60).reshape(1, 1, 1, 60))
    for scale, rounding in itertools.product((0.1, 0.2, 1 / 3, 0.6, 1.2), ROUNDINGS):
        for coordinates in ("asymmetric", "half_pixel"):
            yield (
                resize(ramp, [1, 1, 1, scale], None, coordinates, nearest_mode=rounding)
                .at(19)
                .of(F32)
            )
    fifths = resize(Of(range(20)), [0.2], None, "asymmetric", nearest_mode="floor").of(F32, U8)
    yield fifths.expect([0, 5, 10, 15], "the reference takes the rounded scale for an exact one")

    yield (
        resize(Of([[[[0, 8]]]]), [1, 1, 1, 2], mode="linear")
        .of(*INTEGERS)
        .expect([[[[0, 2, 6, 8]]]])
    )
    for mode in ("linear", "cubic"):
        row = resize(Any(1, 1, 3, 5), [1, 1, 1, 1.6], mode=mode).of(U8, I8)
        yield row.by_reference("it truncates")

    for operator, until in (("Resize", 10), ("Upsample", 9)):
        yield (
            node(operator, Any(N, 2, 2, 3), f32([1, 1, 2, 3]))
            .at(9, until)
            .expect(lambda x, _: x.repeat(2, 2).repeat(3, 3), WEIGHS)
        )
        yield node(operator, image, f32([1, 1, 1.2, 1.5])).at(9, until).of(F32)
        row = node(operator, image, f32([1, 1, 2, 1.5]), mode="linear").at(9, until).of(*FLOATS)
        yield row.by_runtime("it lacks this opset")
    yield node("Resize", ramp, f32([1, 1, 1, 0.3])).at(until=10).of(F32)
    yield node("Upsample", image, scales=[1.0, 1, 2, 1.2], mode="linear").at(7, 8).of(F32)
    yield (
        node("Upsample", Any(2), f32([2]))
        .at(10)
        .expect(lambda x, _: x.repeat(2), "it is deprecated")
    )


def grids():
    points = As(F32, X(N, 3, 2, 2, low=-1.3, high=1.3))
    for corners, padding in itertools.product((0, 1), ("zeros", "border", "reflection")):
        options = {"align_corners": corners, "padding_mode": padding}
        for mode in ("nearest", "linear", "cubic"):
            yield (
                node("GridSample", X(N, 2, 4, 5), points, mode=mode, **options).at(20).of(F32, F16)
            )
        yield node("GridSample", X(1, 1, 1, 3), X(1, N, 2, 2), **options).of(*FLOATS)
    yield node("GridSample", X(N, 2, 4, 5), points, mode="bicubic").at(until=19).of(F32)
    yield node("GridSample", X(1, 1, 2, 3, 4), X(1, 2, 2, 2, 3, low=-1, high=1)).at(20).of(*FLOATS)
    row = node(
        "GridSample",
        Any(1, 1, 1, 12),
        f32([[[[x, 0] for x in np.linspace(-1, 1, 12)]]]),
        mode="nearest",
        align_corners=1,
    )
    yield row.expect(lambda x, _: x)
    yield node("GridSample", Of([[[[0, 8]]]]), f32([[[[0, 0]]]])).of(*INTEGERS).expect([[[[4]]]])

    for corners in (0, 1):
        yield node("AffineGrid", X(N, 2, 3), lambda n, _: [n, 1, 3, 4], align_corners=corners)
        yield node("AffineGrid", X(1, 3, 4), [1, 1, 2, 3, 4], align_corners=corners)
    yield node("AffineGrid", X(2, 2, 3), lambda n, _: [2, 1, n, 1]).never_empty()
    yield node("AffineGrid", X(2, 2, 3), [2, 1, 0, 3]).expect(
        np.zeros((2, 0, 3, 2)), "neither takes it"
    )
    identity = Of([np.eye(2, 3)])
    yield node("AffineGrid", identity, [1, 1, 2, 2]).expect(
        [[[[-0.5, -0.5], [0.5, -0.5]], [[-0.5, 0.5], [0.5, 0.5]]]]
    )
    row = node("AffineGrid", identity, [1, 1, 1, 2], align_corners=1)
    yield row.expect([[[[-1, 0], [1, 0]]]], "they take opposite ends, and PyTorch the middle")


def detection():
    def regions(n, _):
        return Of(np.array([[0, 0, 4, 3], [1.5, 0.5, 2, 4], [-1, 2, 7, 6]])[:n])

    for mode, ratio in (("avg", 0), ("avg", 2), ("max", 2)):
        options = {"mode": mode, "sampling_ratio": ratio, "output_height": 2, "output_width": 3}
        batches = As(I64, X(N, low=0, high=0.4))
        yield node("RoiAlign", X(2, 2, 5, 6), regions, batches, spatial_scale=0.5, **options)
    old = {"coordinate_transformation_mode": "output_half_pixel"}
    yield node("RoiAlign", X(1, 1, 1, 6), Of([[0, 0, 4, 3]]), [0], **old).at(16)
    for centred in (0, 1):
        boxes = X(2, 9, 4, low=0, high=3)
        yield node(
            "NonMaxSuppression",
            boxes,
            X(2, 2, 9),
            lambda n, _: [n],
            f32([0.25]),
            f32([-1]),
            center_point_box=centred,
        )
    yield node("NonMaxSuppression", X(1, N, 4), X(1, 1, N), [2**63 - 1])


def rows():
    for family in (resizes, grids, detection):
        yield from family()
