"""Entropy-codes signed integers whose size drifts along the sequence."""

import zlib

import numpy as np
from numpy.typing import NDArray

from flycube_payload.codecs.wire import DecodingFailure

#: Folding, splitting into bytes and Huffman coding, for one integer.
FLOPS_EACH = 40
#: Deflate then builds a new code for each 2,048 bytes, and so follows the drift.
_MEMORY_LEVEL = 5


def pack(values: NDArray[np.int64]) -> bytes:
    folded = ((values << 1) ^ (values >> 63)).astype("<u8").ravel()
    octets = []
    # Seven bits at a time, lowest first; only the values that need more go round again.
    while len(folded):
        more = folded > 0x7F
        octets.append((folded & 0x7F).astype(np.uint8) | more.astype(np.uint8) << 7)
        folded = folded[more] >> 7
    coder = zlib.compressobj(9, zlib.DEFLATED, zlib.MAX_WBITS, _MEMORY_LEVEL, zlib.Z_HUFFMAN_ONLY)
    return coder.compress(b"".join(part.tobytes() for part in octets)) + coder.flush()


def unpack(data: bytes, count: int) -> NDArray[np.int64]:
    decoder = zlib.decompressobj()
    try:
        octets = np.frombuffer(decoder.decompress(data, 10 * count + 1), np.uint8)
    except zlib.error:
        raise DecodingFailure("it is damaged") from None
    folded, unfinished = np.zeros(count, np.uint64), np.arange(count)
    for shift in range(0, 64, 7):
        part, octets = octets[: len(unfinished)], octets[len(unfinished) :]
        if len(part) < len(unfinished):
            break
        folded[unfinished] |= (part & 0x7F).astype(np.uint64) << np.uint64(shift)
        unfinished = unfinished[part > 0x7F]
    if len(unfinished) or len(octets) or not decoder.eof or decoder.unused_data:
        raise DecodingFailure(f"it does not hold {count} numbers")
    return (folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)
