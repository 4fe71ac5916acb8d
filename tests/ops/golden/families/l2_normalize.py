"""Scaling to unit length."""

from collections.abc import Iterator

from cases import Case, tensor, uniform
from torch.nn.functional import normalize


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x = uniform(2, 3, 4)
    yield Case("l2_normalize", [x], lambda x: normalize(x, dim=1), axis=1)
    yield Case("l2_normalize", [x], lambda x: normalize(x, dim=-1, eps=2.0), epsilon=2.0)
    yield Case("l2_normalize", [tensor([[0, 0], [3e30, -4e30]])], normalize)
