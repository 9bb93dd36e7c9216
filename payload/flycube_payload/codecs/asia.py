"""FedRings' codec: Q entries of a sum, in a message whose length the values cannot change.

    Gamma  = the values under a mask that both ends hold, with no positions
    Lambda = the largest of the others, with their positions

Since every node uses one mask, adding a term to a sum and coding it again makes it no longer.
Positions are in Elias and Fano's code, whose length depends only on how many there are.
"""

import math

import numpy as np

from flycube_payload.aggregate import Pieces, Vector
from flycube_payload.codecs.bits import pack, unpack
from flycube_payload.codecs.bitstream import Integers
from flycube_payload.codecs.sparse import largest
from flycube_payload.codecs.wire import MAX_NORM, DecodingFailure, Scheme, check_norm, unwrap, wrap
from flycube_payload.compute import Work
from flycube_payload.settings.fedrings import FLOAT_BITS, FedRingsSettings

#: So many values share a scale, which is the upper half of a float32.
_BLOCK_VALUES = 64
_SCALE_BITS = 16
_MAX_LOW_BITS = 16
#: For each entry: scaling it, and spreading it over bits.
_ENTRY_FLOPS = 100


def entry_count(size: int, settings: FedRingsSettings) -> int:
    return math.ceil(settings.density * size)


def mask_count(size: int, settings: FedRingsSettings) -> int:
    return math.floor(settings.mask_share * entry_count(size, settings))


def mask_of(positions: Integers, values: Vector, count: int) -> Integers:
    """Where a change is largest. The sort is stable, so all nodes break ties alike."""
    return np.unique(positions[np.argsort(-np.abs(values), kind="stable")[:count]])


class AsiaCodec:
    def __init__(self, size: int, settings: FedRingsSettings, mask: Integers) -> None:
        """With an empty mask this is plain Top-Q."""
        count = entry_count(size, settings)
        self._size, self._mask = size, mask
        self._free = count - len(mask)
        self._gamma = _ValueCode(len(mask), settings.value_bits)
        self._lambda = _ValueCode(self._free, settings.value_bits)
        self._positions = _PositionCode(self._free, size)
        self.encoding_work = Work(flops=4 * size + _ENTRY_FLOPS * count)
        self.decoding_work = Work(flops=_ENTRY_FLOPS * count)
        self.adding_work = Work(flops=4 * count)

    def encode(self, delta: Vector) -> bytes:
        masked = delta[self._mask]
        delta[self._mask] = 0  # For a moment, which spares a copy of the model.
        chosen = largest(delta, self._free)
        delta[self._mask] = masked
        padding = (self._free - len(chosen), 0)
        parts = [
            self._gamma.write(masked),
            self._lambda.write(np.pad(delta[chosen], padding)),
            self._positions.write(np.pad(chosen, padding)),
        ]
        return wrap(Scheme.ASIA, self._size, parts)

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        scheme, body = unwrap(data, self._size)
        gamma_end = self._gamma.bytes
        lambda_end = gamma_end + self._lambda.bytes
        if scheme != Scheme.ASIA or len(body) != lambda_end + self._positions.bytes:
            raise DecodingFailure("it was made by another codec")
        values = self._lambda.read(body[gamma_end:lambda_end])
        positions = self._positions.read(body[lambda_end:])[values != 0]
        if (np.diff(positions) <= 0).any() or (positions >= self._size).any():
            raise DecodingFailure("its positions do not fit this model")
        pieces = [
            (self._mask, self._gamma.read(body[:gamma_end])),
            (positions, values[values != 0]),
        ]
        check_norm(iter(pieces), max_norm)
        return iter(pieces)


class _ValueCode:
    """Equal steps from minus to plus the largest magnitude of each block."""

    def __init__(self, count: int, bits: int) -> None:
        self._count, self._bits = count, bits
        self._levels = 2 ** (bits - 1) - 1
        self._starts = np.arange(0, count, _BLOCK_VALUES)
        self._scale_bytes = 0 if bits == FLOAT_BITS else len(self._starts) * _SCALE_BITS // 8
        self.bytes = self._scale_bytes + math.ceil(count * bits / 8)

    def write(self, values: Vector) -> bytes:
        if self._bits == FLOAT_BITS:
            return values.astype("<f4").tobytes()
        peaks = np.maximum.reduceat(np.abs(values), self._starts)
        scales = -(-peaks.view(np.int32).astype(np.int64) >> _SCALE_BITS)  # Rounded up.
        steps = self._steps(scales)
        counts = np.rint(values / np.where(steps > 0, steps, 1)).clip(-self._levels, self._levels)
        return pack(scales, _SCALE_BITS) + pack(counts.astype(np.int64) + self._levels, self._bits)

    def read(self, data: memoryview) -> Vector:
        if self._bits == FLOAT_BITS:
            return np.frombuffer(data, "<f4")
        scales = unpack(data[: self._scale_bytes], _SCALE_BITS, len(self._starts))
        counts = unpack(data[self._scale_bytes :], self._bits, self._count) - self._levels
        with np.errstate(all="ignore"):  # The caller refuses what is not finite.
            values: Vector = counts.astype(np.float32) * self._steps(scales)
        return values

    def _steps(self, scales: Integers) -> Vector:
        peaks = (scales << _SCALE_BITS).astype(np.uint32).view(np.float32)
        return np.repeat(peaks / np.float32(self._levels), _BLOCK_VALUES)[: self._count]


class _PositionCode:
    """The low bits of each position as they are, and the steps of the rest in unary."""

    def __init__(self, count: int, size: int) -> None:
        self._count = count
        self._low_bits = min((size // count).bit_length() - 1, _MAX_LOW_BITS)
        self._low_bytes = math.ceil(count * self._low_bits / 8)
        self._unary_bits = count + (size >> self._low_bits)
        self.bytes = self._low_bytes + math.ceil(self._unary_bits / 8)

    def write(self, positions: Integers) -> bytes:
        unary = np.zeros(self._unary_bits, np.uint8)
        unary[(positions >> self._low_bits) + np.arange(self._count)] = 1
        return pack(positions, self._low_bits) + np.packbits(unary).tobytes()

    def read(self, data: memoryview) -> Integers:
        ones = np.flatnonzero(np.unpackbits(np.frombuffer(data[self._low_bytes :], np.uint8)))
        if len(ones) != self._count:
            raise DecodingFailure("it has the wrong number of positions")
        lows = unpack(data[: self._low_bytes], self._low_bits, self._count)
        return (ones - np.arange(self._count)) << self._low_bits | lows
