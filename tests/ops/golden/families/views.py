"""Copies and views."""

from collections.abc import Iterator

import torch
from cases import Case, tensor, uniform


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 3, 4)
    yield Case("copy", [x], lambda x: x.float(), dtype="f32")
    yield Case("copy", [x], lambda x: x, dtype="f64", strides=[12, 1, 3])
    yield Case("copy", [tensor([-2.7, -0.5, 0.5, 2.7])], lambda x: x.int(), dtype="i32")
    yield Case("copy", [tensor([0, -0.5, float("nan")])], lambda x: x.bool(), dtype="bool")
    yield Case("copy", [tensor([-1, 256, 300], torch.int64)], lambda x: x.byte(), dtype="u8")
    yield Case("reshape", [x], lambda x: x.reshape(4, -1), shape=[4, -1])
    yield Case("transpose", [x], lambda x: x.permute(2, 1, 0))
    yield Case("transpose", [x], lambda x: x.permute(1, 2, 0), order=[1, -1, 0])
    yield Case("slice", [x], lambda x: x[:, :, 1::2], axis=-1, start=1, step=2)
    yield Case("slice", [x], lambda x: x[:, -9:-1], axis=1, start=-9, stop=-1)
    yield Case("broadcast_to", [uniform(3, 1)], lambda x: x.expand(2, 3, 2), shape=[2, 3, 2])
