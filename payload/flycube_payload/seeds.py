"""Independent random streams from a mission's one seed."""

import hashlib

import numpy as np
from numpy.typing import NDArray

#: Raw draws and their copies take six times the memory of the values.
_BLOCK_VALUES = 2**16


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


def portable_uniform(count: int, seed: int, *purpose: str | int) -> NDArray[np.float32]:
    """Values in [-1, 1) with the same bits on every processor and NumPy release.

    NumPy freezes PCG64's raw output but not its distributions, and the arithmetic here is exact.
    """
    generator, values = stream(seed, *purpose).bit_generator, np.empty(count, np.float32)
    for start in range(0, count, _BLOCK_VALUES):
        block = values[start : start + _BLOCK_VALUES]
        top_bits = generator.random_raw(len(block)) >> np.uint64(40)
        block[:] = top_bits.astype(np.float32) * np.float32(2**-23) - np.float32(1)
    return values
