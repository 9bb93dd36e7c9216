"""Merges an update into a model in place, a piece at a time, with no second copy of either."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flycube_payload.compute import Work

#: All of a model's parameters, end to end.
Vector = NDArray[np.float32]
#: Disjoint parts of a vector that together cover it, each with its place.
Pieces = Iterator[tuple[slice, Vector]]

PIECE_VALUES = 2**16


def pieces_of(vector: Vector) -> Pieces:
    for start in range(0, len(vector), PIECE_VALUES):
        place = slice(start, start + PIECE_VALUES)
        yield place, vector[place]


def mix_into(model: Vector, update: Pieces, share: float) -> None:
    """model <- (1 - share) * model + share * update.

    Each operation rounds by itself, never fused, so every processor gets the same bits.
    """
    for place, values in update:
        part = model[place]
        part *= np.float32(1 - share)
        part += values * np.float32(share)


def mixing_work(size: int) -> Work:
    return Work(flops=3 * size)
