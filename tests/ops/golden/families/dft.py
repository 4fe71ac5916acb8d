"""Fourier transforms."""

from collections.abc import Iterator

import torch
from cases import Case, uniform
from torch import fft, view_as_complex, view_as_real


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    x, real = uniform(2, 5, 2), uniform(6, 2, 1)
    yield Case("dft", [x], lambda x: view_as_real(fft.fft(view_as_complex(x))))
    yield Case(
        "dft", [x], lambda x: view_as_real(fft.ifft(view_as_complex(x), 7)), length=7, inverse=True
    )
    yield Case(
        "dft", [real], lambda x: view_as_real(fft.rfft(x[..., 0], dim=0)), axis=0, onesided=True
    )
    for length in (None, 5):

        def signal(x: torch.Tensor, length: int | None = length) -> torch.Tensor:
            return fft.irfft(view_as_complex(x), length)[..., None]

        yield Case("dft", [x], signal, length=length or 0, inverse=True, onesided=True)
