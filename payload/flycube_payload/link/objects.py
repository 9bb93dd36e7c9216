"""How a named object becomes chunks, and how a receiver says which it holds."""

import hashlib
import struct
from collections.abc import Collection
from dataclasses import dataclass

import msgpack

from flycube_bus import frames

FORMAT_VERSION = 1
#: A transfer is named by the first bytes of its object's digest.
TRANSFER_BYTES = 4
DIGEST_BYTES = 8
CHUNK_HEAD_BYTES = TRANSFER_BYTES + 3
CHUNK_BYTES = frames.MAX_BODY - CHUNK_HEAD_BYTES
POLL_BYTES = TRANSFER_BYTES + 1
MAX_BITMAP_BYTES = 64
STATUS_HEAD_BYTES = TRANSFER_BYTES + 5
#: Set in a POLL's count when others listen too, so that the rate must stay as it is.
STAY_HOME = 0x80
#: The envelope's size, and the rest of its digest.
_BLOB_HEAD = struct.Struct(">I4s")


def digest_of(envelope: bytes | memoryview) -> bytes:
    return hashlib.sha256(envelope).digest()[:DIGEST_BYTES]


def pack(name: str, data: bytes, salt: bytes) -> tuple[bytes, bytes]:
    """The blob that is cut into chunks, and its digest."""
    envelope = msgpack.packb([FORMAT_VERSION, salt, name, data])
    digest = digest_of(envelope)
    return _BLOB_HEAD.pack(len(envelope), digest[TRANSFER_BYTES:]) + envelope, digest


def blob_size(name: str, data_size: int) -> int:
    """`len` of what `pack` would give, without the data."""
    length_bytes = 1 if data_size < 2**8 else 2 if data_size < 2**16 else 4
    return len(pack(name, b"", bytes(4))[0]) - 1 + length_bytes + data_size


def unpack(transfer: bytes, blob: bytes) -> tuple[str, bytes, bytes] | None:
    """Name, data and digest; or None unless the blob is whole and of this format."""
    envelope = memoryview(blob)[_BLOB_HEAD.size :]
    digest = digest_of(envelope)
    if digest != transfer + blob[4 : _BLOB_HEAD.size]:
        return None
    try:
        version, _, name, data = msgpack.unpackb(envelope)
    except (ValueError, TypeError):
        return None
    if version != FORMAT_VERSION or not isinstance(name, str) or not isinstance(data, bytes):
        return None
    return name, data, digest


def _announced_size(first_chunk: bytes) -> int:
    return int.from_bytes(first_chunk[:4]) + _BLOB_HEAD.size


def chunk_count(first_chunk: bytes) -> int:
    return -(-_announced_size(first_chunk) // CHUNK_BYTES)


def describe(first_chunk: bytes) -> tuple[str, int] | None:
    """The name and the blob's size, which no digest has vouched for yet."""
    reader = msgpack.Unpacker()
    reader.feed(first_chunk[_BLOB_HEAD.size :])
    try:
        reader.read_array_header()
        _, _, name = (reader.unpack() for _ in range(3))
    except (ValueError, TypeError, msgpack.OutOfData):
        return None
    return (name, _announced_size(first_chunk)) if isinstance(name, str) else None


def chunk_body(digest: bytes, blob: bytes, position: int) -> bytes:
    start = position * CHUNK_BYTES
    return digest[:TRANSFER_BYTES] + position.to_bytes(3) + blob[start : start + CHUNK_BYTES]


@dataclass(frozen=True)
class Holding:
    """Every chunk below `base`, and chunk `base + n` where bit n of `above` is set."""

    base: int = 0
    above: int = 0

    @classmethod
    def of(cls, positions: Collection[int], base: int = 0) -> "Holding":
        while base in positions:
            base += 1
        span = range(8 * MAX_BITMAP_BYTES)
        return cls(base, sum(1 << n for n in span if base + n in positions))

    def __contains__(self, position: int) -> bool:
        return position < self.base or bool(self.above >> (position - self.base) & 1)


def pack_status(transfer: bytes, rate: int, expected: int, holding: Holding) -> bytes:
    bitmap = holding.above.to_bytes((holding.above.bit_length() + 7) // 8, "little")
    return transfer + bytes((rate, expected)) + holding.base.to_bytes(3) + bitmap


def unpack_status(body: bytes) -> tuple[int, Holding]:
    """The rate that the receiver has moved to, and what it holds."""
    base = int.from_bytes(body[TRANSFER_BYTES + 2 : STATUS_HEAD_BYTES])
    return body[TRANSFER_BYTES], Holding(base, int.from_bytes(body[STATUS_HEAD_BYTES:], "little"))
