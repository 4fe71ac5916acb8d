"""Grid sampling, region pooling and non-maximum suppression."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from cases import Case, tensor, uniform
from onnx_node import onnx_node
from torch import Tensor
from torch.nn import functional
from torchvision import ops

MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}


def grid_cases() -> Iterator[Case]:
    """Every mode, with points well outside the image too."""
    flat = [uniform(1, 2, 3, 4), uniform(1, 2, 5, 2, low=-1.6, high=1.6)]
    flat[1][0, 0, :2] = tensor([[0, 0], [4.3, -7.1]])
    solid = [uniform(1, 1, 2, 3, 2), uniform(1, 1, 2, 3, 3)]
    for mode, padding, align in product(MODES, ["zeros", "border", "reflection"], [False, True]):
        sample = partial(
            functional.grid_sample, mode=MODES[mode], padding_mode=padding, align_corners=align
        )
        for inputs in [flat, solid] if mode != "cubic" and not align else [flat]:
            yield Case(
                "grid_sample", inputs, sample, mode=mode, padding_mode=padding, align_corners=align
            )


def roi_align(x: Tensor, regions: Tensor, images: Tensor, ratio: int, aligned: bool) -> Tensor:
    """Calls torchvision, which wants each region's image in front of it."""
    rows = torch.cat([images[:, None], regions], 1)
    result: Tensor = ops.roi_align(x, rows, (2, 2), 0.5, ratio, aligned)
    return result


def roi_cases() -> Iterator[Case]:
    """Regions inside the image, across its edge, and smaller than a pixel."""
    x = uniform(2, 2, 4, 5)
    regions = tensor([[0.5, 1, 9, 6.5], [-7, 3, 5, 15], [3, 3, 3.5, 4]])
    images = tensor([1, 0, 1], torch.int64)
    shared = {"size": [2, 2], "spatial_scale": 0.5}
    for ratio, aligned in product([0, 2], [False, True]):
        pool = partial(roi_align, ratio=ratio, aligned=aligned)
        yield Case(
            "roi_align", [x, regions, images], pool, sampling_ratio=ratio, aligned=aligned, **shared
        )
    maximum = onnx_node(
        "RoiAlign", 1, mode="max", output_height=2, output_width=2, spatial_scale=0.5
    )
    yield Case("roi_align", [x.float(), regions.float(), images], maximum, pooling="max", **shared)


def suppress(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The operator's two results: rows with zeros after them, and their count."""
    rows = [
        [image, label, box]
        for image, label in product(range(scores.shape[0]), range(scores.shape[1]))
        for box in ops.nms(boxes[image], scores[image, label], 0.3).tolist()
    ]
    padding = [[0, 0, 0]] * (scores.numel() - len(rows))
    return torch.tensor(rows + padding), torch.tensor(len(rows))


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    yield from grid_cases()
    yield from roi_cases()
    boxes = torch.cat([uniform(2, 8, 2, low=0, high=2), uniform(2, 8, 2, low=2, high=4)], 2)
    yield Case("non_max_suppression", [boxes, uniform(2, 2, 8)], suppress, iou_threshold=0.3)
