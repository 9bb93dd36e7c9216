"""Independent random streams from a mission's one seed."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


def portable_uniform(count: int, seed: int, *purpose: str | int) -> NDArray[np.float32]:
    """Values in [-1, 1) with the same bits on every processor and NumPy release.

    NumPy freezes PCG64's raw output but not its distributions, and the arithmetic here is exact.
    """
    top_bits = stream(seed, *purpose).bit_generator.random_raw(count) >> np.uint64(40)
    return top_bits.astype(np.float32) * np.float32(2**-23) - np.float32(1)
