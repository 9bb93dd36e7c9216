"""Packs integers of up to 16 bits with no gaps, lowest bit first."""

import numpy as np
from numpy.typing import NDArray


def pack(values: NDArray[np.int64], bits: int) -> bytes:
    """Keeps each value modulo 2**bits."""
    octets = values.astype("<u2").view(np.uint8)
    digits = np.unpackbits(octets, bitorder="little").reshape(-1, 16)[:, :bits]
    return np.packbits(digits, bitorder="little").tobytes()


def unpack(data: bytes | memoryview, bits: int, count: int) -> NDArray[np.int64]:
    stream = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
    digits = np.zeros((count, 16), np.uint8)
    digits[:, :bits] = stream.reshape(count, bits)
    return np.packbits(digits, bitorder="little").view("<u2").astype(np.int64)
