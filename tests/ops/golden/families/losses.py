"""The negative log-likelihood and the CTC loss."""

from collections.abc import Iterator
from functools import partial
from math import inf

import torch
from cases import Case, integers, tensor, uniform
from torch.nn import functional

whole = partial(tensor, dtype=torch.int64)


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    weights = uniform(3, low=0.5)
    for reduction in ["mean", "sum", "none"]:
        for inputs, options in (
            ([uniform(2, 3), integers(2, high=3), None], {}),
            ([uniform(2, 3, 2), whole([[0, 1], [2, 2]]), weights], {"ignore_index": 1}),
        ):
            nll = partial(functional.nll_loss, reduction=reduction, **options)
            yield Case("nll_loss", inputs, nll, reduction=reduction, **options)

        padded, lengths = whole([[1, 2], [2, 2], [1, 0]]), whole([2, 2, 0])
        for targets, frames, options in (
            (padded, [4, 3, 2], {}),
            (whole([0, 1, 1, 1]), [3, 4, 4], {"blank": 2}),
            (padded, [4, 2, 0], {}),
            (padded, [1, 4, 4], {"zero_infinity": True}),
        ):
            ctc = partial(functional.ctc_loss, reduction=reduction, **options)
            scores = uniform(4, 3, 3, high=0)
            inputs = [scores, targets, whole(frames), lengths]
            yield Case("ctc_loss", inputs, ctc, reduction=reduction, **options)

    yield Case("nll_loss", [tensor([[0, -inf, -1]]), whole([2])], functional.nll_loss)
    yield Case("nll_loss", [uniform(2, 3), whole([-100, -100])], functional.nll_loss)
    masked = tensor([[-1, -inf], [-2, -0.5], [-inf, -0.1]])
    yield Case("ctc_loss", [masked, whole([1]), whole(3), whole(1)], functional.ctc_loss)
