"""Merges an update into a model in place, a piece at a time, with no second copy of either."""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flycube_payload.compute import Work

#: All of a model's parameters, end to end.
Vector = NDArray[np.float32]
#: Parts of a vector, each with its place. A model's cover it exactly once; a delta's add up to it.
Pieces = Iterator[tuple[slice | NDArray[np.int64], Vector]]

PIECE_VALUES = 2**16
VALUE_BYTES = 4


def zeros_view(size: int) -> Vector:
    """Read-only zeros that take no memory."""
    return np.broadcast_to(np.float32(0), size)


def hollow_vector(size: int) -> Vector:
    """For timing-only runs. It has this length and no values, so arithmetic on it is free."""
    return np.empty((size, 0), np.float32)


def checksum(vector: Vector) -> int:
    """CRC-32. A hollow vector's takes as many bytes in a message as a real one's."""
    return zlib.crc32(vector.data) if vector.size else 2**32 - 1


def pieces_of(vector: Vector) -> Iterator[tuple[slice, Vector]]:
    for start in range(0, vector.size, PIECE_VALUES):
        place = slice(start, start + PIECE_VALUES)
        yield place, vector[place]


def mix_into(model: Vector, update: Pieces, share: float) -> None:
    """model <- (1 - share) * model + share * update.

    Each operation rounds by itself, never fused, so every processor gets the same bits.
    """
    for place, values in update:
        model[place] *= np.float32(1 - share)
        model[place] += values * np.float32(share)


def mixing_work(size: int) -> Work:
    return Work(flops=3 * size)


def add_into(total: Vector, update: Pieces, weight: float) -> None:
    """total <- total + weight * update, rounded as in `mix_into`."""
    for place, values in update:
        total[place] += values * np.float32(weight)


class RunningMean:
    """A weighted mean that forms in the memory of its first term."""

    def __init__(self, first: Vector, weight: int) -> None:
        first *= np.float32(weight)
        self._total = first
        self._weight = weight

    def add(self, update: Pieces, weight: int) -> None:
        add_into(self._total, update, weight)
        self._weight += weight

    def finish(self, rate: float = 1.0) -> Vector:
        """`rate` times the mean, or zeros if nothing had any weight."""
        self._total *= np.float32(rate / self._weight if self._weight else 0)
        return self._total
