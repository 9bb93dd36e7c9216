"""The envelope of every coded model: version, scheme, parameter count, body and CRC-32."""

import struct
import zlib
from collections.abc import Iterable
from enum import IntEnum

from flycube_payload.aggregate import Vector

FORMAT_VERSION = 1
_HEADER = struct.Struct("<BBI")
_CRC_BYTES = 4
#: No weighted sum of deltas within this overflows float32.
MAX_DELTA = 2.0**60


class Scheme(IntEnum):
    FP32 = 0
    LATTICE = 1
    SPARSE = 2


class DecodingFailure(Exception):
    """The bytes do not give the sender's model. The message says why."""


def check_range(delta: Vector) -> None:
    # NaN fails both comparisons.
    if not -MAX_DELTA < delta.min(initial=0) <= delta.max(initial=0) < MAX_DELTA:
        raise DecodingFailure("it holds values that are not finite, or absurdly large")


def wrap(scheme: Scheme, size: int, body: Iterable[bytes | memoryview]) -> bytes:
    parts = [_HEADER.pack(FORMAT_VERSION, scheme, size), *body]
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return b"".join([*parts, crc.to_bytes(_CRC_BYTES, "little")])


def unwrap(data: bytes | memoryview, size: int) -> tuple[int, memoryview]:
    """The scheme and body of a coded model with `size` parameters."""
    if len(data) < _HEADER.size + _CRC_BYTES:
        raise DecodingFailure("it is cut short")
    version, scheme, coded_size = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise DecodingFailure(f"it has format {version}, and this release reads {FORMAT_VERSION}")
    covered = memoryview(data)[:-_CRC_BYTES]
    if zlib.crc32(covered) != int.from_bytes(data[-_CRC_BYTES:], "little"):
        raise DecodingFailure("it is damaged")
    if coded_size != size:
        raise DecodingFailure(f"it has {coded_size} parameters, and this model has {size}")
    return scheme, covered[_HEADER.size :]
