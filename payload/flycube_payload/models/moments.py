"""Means and variances of several groups, joined. Does not load PyTorch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: How the names of a normalising layer's statistics end.
MEAN, VARIANCE = "running_mean", "running_var"


class Moments(NamedTuple):
    weight: int
    mean: NDArray[Any]
    variance: NDArray[Any]


def pool(groups: Sequence[Moments]) -> Moments:
    """The moments of the union, whose variance includes the spread between the groups' means."""
    weights, means, variances = (
        np.array(column, np.float64) for column in zip(*groups, strict=True)
    )
    mean = np.average(means, 0, weights)
    variance = np.average(variances + (means - mean) ** 2, 0, weights)
    return Moments(int(weights.sum()), mean, variance)
