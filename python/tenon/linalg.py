"""Linear algebra, where NumPy and PyTorch keep it. In `tenon`, `vector_norm` is `norm`."""

from tenon.ops import (
    cholesky,
    det,
    eigh,
    eigvalsh,
    inv,
    matrix_norm,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from tenon.ops import norm as vector_norm

__all__ = [
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "matrix_norm",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "vector_norm",
]
