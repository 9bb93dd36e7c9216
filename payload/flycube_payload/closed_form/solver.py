"""Linear discriminant analysis: the best linear classifier for classes of one Gaussian shape."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.closed_form.statistics import Statistics
from flycube_payload.compute import Work
from flycube_payload.node import Weights

#: Finite, so that a model stays valid and can be coded.
ABSENT_CLASS_LOGIT = -1e9
#: The standard deviation that rounding the weights adds to a logit.
_LOGIT_NOISE = 0.05


@dataclass(frozen=True, eq=False)
class Head:
    """logits = features @ weight.T + bias"""

    weight: Floats
    bias: Floats

    @property
    def weights(self) -> Weights:
        return {"head.weight": self.weight, "head.bias": self.bias}

    def logits(self, features: Floats) -> Floats:
        return features @ self.weight.T + self.bias


@dataclass(frozen=True, eq=False)
class Solution:
    head: Head
    #: Each feature's weights are whole multiples of 2 to this power, and so code exactly.
    exponents: NDArray[np.int8]


def solve(statistics: Statistics, shrinkage: float) -> Solution:
    counts, centre = statistics.counts, statistics.centre
    tiles, width = max(statistics.tiles, 1), len(centre)
    steady = statistics.steadied(shrinkage)
    offsets = (statistics.means - centre) * (counts > 0)[:, None]
    weight = np.linalg.solve(steady.scatter / tiles, offsets.T).T
    bias = np.log(np.maximum(counts, 1) / tiles) - 0.5 * (weight * offsets).sum(1)

    steps = _LOGIT_NOISE * np.sqrt(12 / width / steady.variances)
    exponents = np.rint(np.log2(steps)).clip(-100, 100).astype(np.int8)
    # Adding zero clears negative zeros, which integers cannot carry.
    rounded = np.ldexp(np.rint(np.ldexp(weight, -exponents)), exponents).astype(np.float32) + 0
    bias = np.where(counts > 0, bias - rounded @ centre, ABSENT_CLASS_LOGIT)
    return Solution(Head(np.ascontiguousarray(rounded), bias.astype(np.float32)), exponents)


def solving_work(classes: int, width: int) -> Work:
    return Work(flops=2 / 3 * width**3 + (2 * classes + 3) * width**2 + 30 * classes * width)
