"""Sparse ternary deltas: the largest values, each as a sign and its tensor's one magnitude.

Some layers change far more than others, so each tensor also has its own code for the gaps.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flycube_payload.aggregate import Pieces, Vector, pieces_of
from flycube_payload.codecs.bitstream import BitReader, BitWriter, Integers, best_order
from flycube_payload.codecs.wire import DecodingFailure, Scheme, check_range, unwrap, wrap
from flycube_payload.compute import Work

_COUNT_ORDER = 4
_ORDER_BITS = 5
#: A magnitude is a float32's exponent and first three binary places.
_MAGNITUDE_BITS = 11
_DROPPED_BITS = 31 - _MAGNITUDE_BITS
# For each kept value: choosing it and the order of its code, and spreading it over bits.
_ENCODE_FLOPS = 300
_DECODE_FLOPS = 200


def largest(values: Vector, count: int) -> Integers:
    """The ascending positions of the `count` largest magnitudes above zero, found in one pass."""
    kept, floor = np.empty(0, np.int64), np.float32(0)
    for place, piece in pieces_of(values):
        kept = np.concatenate((kept, place.start + np.flatnonzero(np.abs(piece) > floor)))
        is_last = place.stop >= len(values)
        if len(kept) > (count if is_last else 2 * count):
            kept = kept[np.argpartition(np.abs(values[kept]), -count)[-count:]]
            floor = np.abs(values[kept[0]])
    return np.sort(kept)


class SparseCodec:
    def __init__(self, tensor_sizes: Sequence[int], density: float) -> None:
        self._sizes = np.array(tensor_sizes, np.int64)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._size = sum(tensor_sizes)
        self._count = math.ceil(density * self._size)
        self.encoding_work = Work(flops=3 * self._size + _ENCODE_FLOPS * self._count)
        self.decoding_work = Work(flops=_DECODE_FLOPS * self._count)
        self.adding_work = Work(flops=4 * self._count)

    def encode(self, delta: Vector) -> bytes:
        positions = largest(delta, self._count)
        # Below half its tensor's magnitude, a value is better left at zero.
        tensors, _, means = self._by_tensor(delta, positions)
        positions = positions[np.abs(delta[positions]) >= means[tensors] / 2]
        tensors, counts, means = self._by_tensor(delta, positions)
        used = np.flatnonzero(counts)
        previous = np.maximum(np.concatenate(([-1], positions))[:-1], self._starts[tensors] - 1)
        gaps = positions - previous - 1
        runs = np.split(gaps, np.cumsum(counts[used]))[:-1]
        orders = np.array([best_order(run) for run in runs], np.int64)
        float_bits = means[used].astype(np.float32).view(np.int32).astype(np.int64)
        writer = BitWriter()
        writer.golomb(counts, _COUNT_ORDER)
        writer.fixed(orders, _ORDER_BITS)
        writer.fixed((float_bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS, _MAGNITUDE_BITS)
        writer.golomb(gaps, np.repeat(orders, counts[used]))
        writer.fixed((delta[positions] < 0).astype(np.int64), 1)
        return wrap(Scheme.SPARSE, self._size, [writer.finish()])

    def decode(self, data: bytes | memoryview) -> Pieces:
        scheme, body = unwrap(data, self._size)
        if scheme != Scheme.SPARSE:
            raise DecodingFailure("it was made by another codec")
        reader = BitReader(body)
        counts = reader.golomb(len(self._sizes), _COUNT_ORDER)
        if (counts > self._sizes).any():
            raise DecodingFailure("it does not fit this model's tensors")
        used = np.flatnonzero(counts)
        counts, total = counts[used], int(counts.sum())
        orders = reader.fixed(len(used), _ORDER_BITS)
        float_bits = reader.fixed(len(used), _MAGNITUDE_BITS) << _DROPPED_BITS
        strides = reader.golomb(total, np.repeat(orders, counts)) + 1
        is_negative = reader.fixed(total, 1)
        reader.finish()
        magnitudes = float_bits.astype(np.int32).view(np.float32)
        check_range(magnitudes)
        reached = np.cumsum(strides)
        before_tensor = (reached - strides)[np.cumsum(counts) - counts]
        offsets = reached - np.repeat(before_tensor, counts) - 1
        if (offsets >= np.repeat(self._sizes[used], counts)).any():
            raise DecodingFailure("it does not fit this model's tensors")
        values = np.repeat(magnitudes, counts)
        positions = offsets + np.repeat(self._starts[used], counts)
        return iter([(positions, np.where(is_negative, -values, values))])

    def _by_tensor(
        self, delta: Vector, positions: Integers
    ) -> tuple[Integers, Integers, NDArray[np.float64]]:
        """Each position's tensor; and each tensor's count of positions and mean magnitude."""
        tensors = np.searchsorted(self._starts, positions, "right") - 1
        counts = np.bincount(tensors, minlength=len(self._sizes))
        sums = np.bincount(tensors, np.abs(delta[positions]), len(self._sizes))
        return tensors, counts, sums / np.maximum(counts, 1)
