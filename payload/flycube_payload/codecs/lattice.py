"""QuAFL's lattice quantiser. With q = 2**bits, on rotated coordinates:

    Enc(x)      = c = round(x / step) mod q
    Dec(c, key) = step * (c + q * round((key / step - c) / q))

This is right to within step / 2 while every |x - key| < (q - 1) * step / 2, the *reach*. Beyond
that it is silently wrong, so a checksum of the unreduced integers goes along.
"""

import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flycube_payload.aggregate import Pieces, Vector
from flycube_payload.codecs.bits import pack, unpack
from flycube_payload.codecs.fp32 import Fp32Codec
from flycube_payload.codecs.rotation import Block, Rotation
from flycube_payload.codecs.wire import ABSURD, MAX_NORM, DecodingFailure, Scheme, unwrap, wrap
from flycube_payload.compute import Work
from flycube_payload.settings.exchange import CodecSettings

Points = NDArray[np.int64]

#: Rotated coordinates in a sketch. They give the distance to within about 5%.
SKETCH_VALUES = 256
#: A published model has no key to lean on, and fewer bits would spoil it.
MIN_PUBLISHED_BITS = 8
_PARAMETERS = struct.Struct("<BddI")  # Bits, step, gain, CRC-32 of the unreduced integers.
_MIN_STEP = 2.0**-100
_MAX_STEP = 2.0**100


def nearest_points(residues: Points, key: Block, step: float, bits: int) -> Points:
    """The integers with these residues that lie nearest to key / step."""
    modulus = 1 << bits
    # Clipped so that an absurd step fails the checksum and does not overflow.
    wraps = np.rint((key / step - residues) / modulus).clip(-(2.0**46), 2.0**46)
    points: Points = residues + modulus * wraps.astype(np.int64)
    return points


class LatticeCodec:
    #: The reach doubles at each failure, and the last attempt is fp32.
    attempts = 4

    def __init__(
        self,
        size: int,
        settings: CodecSettings,
        seed: int,
        min_published_bits: int = MIN_PUBLISHED_BITS,
    ) -> None:
        self._size = size
        self._published_bits = max(settings.bits, min_published_bits)
        self._settings = settings
        self._rotation = rotation = Rotation(size, seed)
        self._exact = Fp32Codec(size)
        padded = rotation.blocks * rotation.block_values
        self._sketched = np.linspace(0, padded - 1, min(SKETCH_VALUES, padded)).astype(np.int64)
        # The dearest pass: two rotations, 16 bits to unpack, and a dozen other operations.
        self.pass_work = Work(flops=padded * (2 * rotation.order + 16 + 12))

    def sketch(self, key: Vector) -> bytes:
        return self._survey(key)[0].astype("<f4").tobytes()

    def encode(self, model: Vector, sketch: bytes, attempt: int = 0) -> bytes:
        theirs = np.frombuffer(sketch, "<f4", len(sketch) // 4)
        usable = len(theirs) == len(self._sketched) and np.isfinite(theirs).all()
        if attempt >= self.attempts - 1 or not usable:
            return self._exact.publish(model)
        ours, peak = self._survey(model)
        # The sketch cannot resolve a distance below float32's rounding.
        sigma = max(math.sqrt(np.mean((ours - theirs) ** 2)), peak * 2**-24) * 2**attempt
        step = _step_for(self._settings.reach_sigmas * sigma, self._settings.bits)
        # At two bits the rounding noise exceeds the distance itself, and averaging would diverge.
        # This Wiener gain draws the result towards the key; at ten bits it is 0.99998.
        gain = sigma**2 / (sigma**2 + step**2 / 12)
        return self._quantise(model, self._settings.bits, step, gain)

    def publish(self, model: Vector) -> bytes:
        bits = self._published_bits
        reach = self._survey(model)[1] * 1.001
        return self._quantise(model, bits, _step_for(reach, bits), gain=1.0)

    def decode(self, data: bytes | memoryview, key: Vector, max_norm: float = MAX_NORM) -> Pieces:
        scheme, body = unwrap(data, self._size)
        if scheme != Scheme.LATTICE or len(body) < _PARAMETERS.size:
            return self._exact.decode(data, key, max_norm)
        bits, step, gain, sent_crc = _PARAMETERS.unpack_from(body)
        packed = body[_PARAMETERS.size :]
        sound = 2 <= bits <= 16 and _MIN_STEP <= step <= _MAX_STEP and 0 <= gain <= 1
        if (
            not sound
            or 8 * len(packed) != bits * self._rotation.blocks * self._rotation.block_values
        ):
            raise DecodingFailure("its lattice is malformed")
        if step * 2 ** (bits - 1) > max_norm:  # How far it can move each coordinate of the key.
            raise DecodingFailure(ABSURD)
        crc = 0
        for _, points in self._recover(packed, key, step, bits):
            crc = zlib.crc32(points.astype("<i8").data, crc)
        if crc != sent_crc:
            raise DecodingFailure("the two models are further apart than the lattice reaches")
        return (
            self._rotation.backward(rotated_key + gain * (points * step - rotated_key), index)
            for index, (rotated_key, points) in enumerate(self._recover(packed, key, step, bits))
        )

    def _survey(self, vector: Vector) -> tuple[Block, float]:
        """The sketched coordinates, and the largest magnitude of any."""
        owners, positions = np.divmod(self._sketched, self._rotation.block_values)
        samples, peak = [], 0.0
        for index in range(self._rotation.blocks):
            block = self._rotation.forward(vector, index)
            samples.append(block[positions[owners == index]])
            peak = max(peak, float(np.abs(block).max()))
        return np.concatenate(samples), peak

    def _quantise(self, model: Vector, bits: int, step: float, gain: float) -> bytes:
        crc, packed = 0, []
        for index in range(self._rotation.blocks):
            points = np.rint(self._rotation.forward(model, index) / step).astype("<i8")
            crc = zlib.crc32(points.data, crc)
            packed.append(pack(points, bits))
        return wrap(Scheme.LATTICE, self._size, [_PARAMETERS.pack(bits, step, gain, crc), *packed])

    def _recover(
        self, packed: memoryview, key: Vector, step: float, bits: int
    ) -> Iterator[tuple[Block, Points]]:
        count = self._rotation.block_values
        block_bytes = count * bits // 8
        for index in range(self._rotation.blocks):
            residues = unpack(packed[index * block_bytes : (index + 1) * block_bytes], bits, count)
            rotated_key = self._rotation.forward(key, index)
            yield rotated_key, nearest_points(residues, rotated_key, step, bits)


def _step_for(reach: float, bits: int) -> float:
    return max(2 * reach / ((1 << bits) - 1), _MIN_STEP)
