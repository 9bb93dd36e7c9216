"""A few values of a vector, each as a position, a sign and its tensor's one magnitude.

Some layers change far more than others, so each tensor also has its own code for the gaps.
"""

import numpy as np
from numpy.typing import NDArray

from flycube_payload.aggregate import Vector
from flycube_payload.codecs.bitstream import BitReader, BitWriter, Integers, best_order
from flycube_payload.codecs.wire import DecodingFailure, check_range

_COUNT_ORDER = 2
_ORDER_BITS = 5
#: A magnitude is a float32's exponent and first three binary places.
_MAGNITUDE_BITS = 11
_DROPPED_BITS = 31 - _MAGNITUDE_BITS


class TernaryCode:
    def __init__(self, tensor_sizes: Integers) -> None:
        self._sizes = tensor_sizes
        self.starts = np.cumsum(tensor_sizes) - tensor_sizes

    def write(self, writer: BitWriter, positions: Integers, values: Vector) -> None:
        """`positions` ascend."""
        tensors, _, means = self._by_tensor(positions, values)
        # Below half its tensor's magnitude, a value is better left at zero.
        is_worthwhile = np.abs(values) > means[tensors] / 2
        positions, values = positions[is_worthwhile], values[is_worthwhile]
        tensors, counts, means = self._by_tensor(positions, values)
        used = np.flatnonzero(counts)
        previous = np.maximum(np.concatenate(([-1], positions))[:-1], self.starts[tensors] - 1)
        gaps = positions - previous - 1
        gaps_by_tensor = np.split(gaps, np.cumsum(counts[used]))[:-1]
        orders = np.array([best_order(part) for part in gaps_by_tensor], np.int64)
        float_bits = means[used].astype(np.float32).view(np.int32).astype(np.int64)
        writer.golomb(counts, _COUNT_ORDER)
        writer.fixed(orders, _ORDER_BITS)
        writer.fixed((float_bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS, _MAGNITUDE_BITS)
        writer.golomb(gaps, np.repeat(orders, counts[used]))
        writer.fixed((values < 0).astype(np.int64), 1)

    def read(self, reader: BitReader) -> tuple[Integers, Vector]:
        counts = reader.golomb(len(self._sizes), _COUNT_ORDER)
        if (counts > self._sizes).any():
            raise DecodingFailure("it does not fit this model's tensors")
        used = np.flatnonzero(counts)
        counts, total = counts[used], int(counts.sum())
        orders = reader.fixed(len(used), _ORDER_BITS)
        float_bits = reader.fixed(len(used), _MAGNITUDE_BITS) << _DROPPED_BITS
        strides = reader.golomb(total, np.repeat(orders, counts)) + 1
        is_negative = reader.fixed(total, 1)
        magnitudes = float_bits.astype(np.int32).view(np.float32)
        check_range(magnitudes)
        reached = np.cumsum(strides)
        before_tensor = (reached - strides)[np.cumsum(counts) - counts]
        offsets = reached - np.repeat(before_tensor, counts) - 1
        if (offsets >= np.repeat(self._sizes[used], counts)).any():
            raise DecodingFailure("it does not fit this model's tensors")
        values = np.repeat(magnitudes, counts)
        positions = offsets + np.repeat(self.starts[used], counts)
        return positions, np.where(is_negative, -values, values)

    def tensors_of(self, positions: Integers) -> Integers:
        return np.searchsorted(self.starts, positions, "right") - 1

    def _by_tensor(
        self, positions: Integers, values: Vector
    ) -> tuple[Integers, Integers, NDArray[np.float64]]:
        """Each position's tensor; and each tensor's count of positions and mean magnitude."""
        tensors = self.tensors_of(positions)
        counts = np.bincount(tensors, minlength=len(self._sizes))
        sums = np.bincount(tensors, np.abs(values), len(self._sizes))
        return tensors, counts, sums / np.maximum(counts, 1)
