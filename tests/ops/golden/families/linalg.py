"""Linear algebra, and searching."""

from collections.abc import Iterator

import torch
from cases import Case, tensor, uniform
from torch import linalg


def signs_of(columns: torch.Tensor) -> torch.Tensor:
    """The signs that make vectors point as Tenon's do, which PyTorch leaves open."""
    weights = 1 / (torch.arange(columns.shape[-2], dtype=columns.dtype) + 0.7390851)
    return (weights @ columns).sign()[..., None, :]


def eigh(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    values, vectors = linalg.eigh(a)
    return values, vectors * signs_of(vectors)


def svd(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * signs_of(u), s, vh * signs_of(u).mT


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    a, tall, wide = uniform(2, 3, 3), uniform(4, 2), uniform(2, 3)
    yield Case("solve", [a, uniform(3, 2)], linalg.solve)
    yield Case("solve", [a, uniform(3)], linalg.solve)
    for matrices in (a, tensor([[1.0, 2], [2, 4]])):
        yield Case("det", [matrices], linalg.det)
        yield Case("slogdet", [matrices], lambda a: tuple(linalg.slogdet(a)))
    definite = a @ a.mT + torch.eye(3)
    yield Case("cholesky", [definite], linalg.cholesky)
    yield Case("cholesky", [definite], lambda a: linalg.cholesky(a, upper=True), upper=True)
    yield Case("eigh", [a], eigh)
    for matrices in (a, tall, wide):
        yield Case("qr", [matrices], lambda a: tuple(linalg.qr(a)))
        yield Case("reduced_svd", [matrices], svd)
    yield Case("qr", [tall], lambda a: tuple(linalg.qr(a, "complete")), mode="complete")

    rising, values = tensor([[-1, 2, 2, 5], [0, 1, 3, 3]]), tensor([[2, -3, 6], [3, 0.5, 0]])
    yield Case("searchsorted", [rising, values], torch.searchsorted)
    yield Case(
        "searchsorted",
        [rising[0], values],
        lambda *x: torch.searchsorted(*x, side="right"),
        side="right",
    )
