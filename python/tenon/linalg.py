"""Linear algebra, where NumPy and PyTorch keep it. `tenon` has the same functions."""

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
