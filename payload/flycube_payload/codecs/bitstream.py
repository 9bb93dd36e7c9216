"""Arrays of integers as one run of bits, lowest first, with no loop over the integers.

The Exp-Golomb code of order k writes n + 2**k without its leading 1, and how far that width
exceeds k in unary. All of an array's unary parts come first, so that one search finds them.
"""

import numpy as np
from numpy.typing import NDArray

from flycube_payload.codecs.wire import DecodingFailure

Integers = NDArray[np.int64]

_MAX_WIDTH = 33  # Enough for any position in a model whose size fits 32 bits.


def _widths(values: Integers, orders: Integers | int) -> Integers:
    widths: Integers = np.frexp(values + (1 << orders))[1].astype(np.int64) - 1
    return widths


def _layout(widths: Integers) -> tuple[Integers, Integers]:
    """For each bit, the integer that it belongs to and its place in that."""
    owners = np.repeat(np.arange(len(widths)), widths)
    return owners, np.arange(len(owners)) - (np.cumsum(widths) - widths)[owners]


def best_order(values: Integers) -> int:
    """The order whose Exp-Golomb code is the shortest for these values."""
    orders = range(int(values.max()).bit_length() + 1)
    return min(orders, key=lambda order: (2 * _widths(values, order) - order).sum())


class BitWriter:
    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint8]] = []

    def fixed(self, values: Integers, widths: Integers | int) -> None:
        """Keeps each value modulo 2**width."""
        owners, places = _layout(np.broadcast_to(widths, values.shape))
        self._runs.append((values[owners] >> places & 1).astype(np.uint8))

    def golomb(self, values: Integers, orders: Integers | int) -> None:
        widths = _widths(values, orders)
        lengths = widths - orders + 1
        unary = np.zeros(lengths.sum(), np.uint8)
        unary[np.cumsum(lengths) - 1] = 1
        self._runs.append(unary)
        self.fixed(values + (1 << orders), widths)

    def finish(self) -> bytes:
        return np.packbits(np.concatenate(self._runs), bitorder="little").tobytes()


class BitReader:
    """Raises DecodingFailure where the bits cannot be what a BitWriter wrote."""

    def __init__(self, data: memoryview) -> None:
        self._unread = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")

    def fixed(self, count: int, widths: Integers | int) -> Integers:
        widths = np.broadcast_to(widths, count)
        bits = self._take(int(widths.sum()))
        owners, places = _layout(widths)
        return np.bincount(owners, bits << places, count).astype(np.int64)

    def golomb(self, count: int, orders: Integers | int) -> Integers:
        ends = np.flatnonzero(self._unread)[:count] + 1
        if len(ends) < count:
            raise DecodingFailure("it is cut short")
        lengths = np.diff(ends, prepend=0)
        widths = lengths - 1 + orders
        if (widths > _MAX_WIDTH).any():
            raise DecodingFailure("it holds a number that is too long")
        self._take(int(lengths.sum()))
        values: Integers = self.fixed(count, widths) + (1 << widths) - (1 << orders)
        return values

    def finish(self) -> None:
        if len(self._unread) >= 8 or self._unread.any():
            raise DecodingFailure("it has bits to spare")

    def _take(self, count: int) -> NDArray[np.uint8]:
        if count > len(self._unread):
            raise DecodingFailure("it is cut short")
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken
