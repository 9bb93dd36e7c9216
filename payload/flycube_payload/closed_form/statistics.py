"""All that a linear classifier needs to know of some tiles. Statistics of disjoint sets add."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flycube_payload.compute import Work
from flycube_payload.data.dataset import Indices

Doubles = NDArray[np.float64]


class CountedTwice(ValueError):
    """Two statistics share a contributor, so their sum would count its tiles twice."""


@dataclass(frozen=True, eq=False)
class Statistics:
    contributors: frozenset[int]
    #: Tiles in each class.
    counts: Indices
    #: By class and feature; zero for a class without tiles.
    means: Doubles
    #: The sum of outer products of each tile's distance from its class's mean.
    scatter: Doubles

    @classmethod
    def empty(cls, classes: int, width: int, *contributors: int) -> "Statistics":
        return cls(
            frozenset(contributors),
            np.zeros(classes, np.int64),
            np.zeros((classes, width)),
            np.zeros((width, width)),
        )

    @property
    def tiles(self) -> int:
        return int(self.counts.sum())

    @property
    def centre(self) -> Doubles:
        return self.counts @ self.means / max(self.tiles, 1)

    @property
    def variances(self) -> Doubles:
        """Each feature's variance over all classes together."""
        between: Doubles = self.counts @ (self.means - self.centre) ** 2
        return (self.scatter.diagonal() + between) / max(self.tiles, 1)

    def with_tiles(self, features: NDArray[np.float32], labels: Indices) -> "Statistics":
        """These statistics, and more tiles of the same contributors."""
        counts = np.bincount(labels, minlength=len(self.counts))
        means = np.zeros_like(self.means)
        for label in np.flatnonzero(counts):
            means[label] = features[labels == label].mean(0, dtype=np.float64)
        distances = features - means[labels]
        return self.merged(Statistics(frozenset(), counts, means, distances.T @ distances))

    def merged(self, other: "Statistics") -> "Statistics":
        if shared := self.contributors & other.contributors:
            raise CountedTwice(f"satellite {min(shared)} is counted already")
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        shift = other.means - self.means
        # Each side's scatter is about its own means; this moves both to the joint ones.
        spread = shift * np.sqrt(self.counts * share)[:, None]
        return Statistics(
            self.contributors | other.contributors,
            counts,
            self.means + shift * share[:, None],
            self.scatter + other.scatter + spread.T @ spread,
        )

    def pooled(self) -> "Statistics":
        """The statistics of the same tiles, taken as one class."""
        spread = (self.means - self.centre) * np.sqrt(self.counts)[:, None]
        scatter = self.scatter + spread.T @ spread
        return Statistics(self.contributors, np.array([self.tiles]), self.centre[None], scatter)

    def steadied(self, part: float) -> "Statistics":
        """With a part of each variance added, so that the scatter has an inverse."""
        # The floor serves features that are constant, such as a backbone's dead channels.
        ridge = max(self.tiles, 1) * part * (self.variances + 1e-4)
        return Statistics(self.contributors, self.counts, self.means, self.scatter + np.diag(ridge))


def merging_work(classes: int, width: int, new_tiles: int = 0) -> Work:
    """Of `merged` or `pooled`, or of `with_tiles` for so many tiles."""
    return Work(flops=2 * (classes + new_tiles + 1) * width * (width + 3))
