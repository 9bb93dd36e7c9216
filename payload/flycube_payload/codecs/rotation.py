"""A random Hadamard rotation, which spreads a few large differences evenly over all coordinates.

Block j takes every `blocks`-th parameter from j on. Each block thus samples all layers, and one
quantiser step suits them all.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flycube_payload.aggregate import Vector
from flycube_payload.seeds import portable_uniform

Block = NDArray[np.float64]

_MIN_ORDER = 3  # Eight values fill whole bytes at any width.
_MAX_ORDER = 14
_SPARE_ORDERS = 7  # At least 64 blocks, which keeps the padding within about 3%.


class Rotation:
    def __init__(self, size: int, seed: int) -> None:
        self.order = min(max(size.bit_length() - _SPARE_ORDERS, _MIN_ORDER), _MAX_ORDER)
        self.block_values = 2**self.order
        # An odd stride seldom lines up with the rows of a weight matrix.
        self.blocks = math.ceil(size / self.block_values) | 1
        self._size = size
        signs = np.where(portable_uniform(self.block_values, seed, "rotation") < 0, -1.0, 1.0)
        self._scaled_signs: Block = signs / math.sqrt(self.block_values)

    def forward(self, vector: Vector, index: int) -> Block:
        part = vector[index :: self.blocks]
        block = np.zeros(self.block_values)
        block[: len(part)] = part
        return hadamard(block * self._scaled_signs)

    def backward(self, block: Block, index: int) -> tuple[slice, Vector]:
        count = len(range(index, self._size, self.blocks))
        values = (hadamard(block) * self._scaled_signs)[:count]
        return slice(index, None, self.blocks), values.astype(np.float32)


def hadamard(block: Block) -> Block:
    """Sylvester's matrix times `block`, by sums alone, which round alike on every processor."""
    for _ in range(len(block).bit_length() - 1):
        even, odd = block[::2], block[1::2]
        block = np.concatenate((even + odd, even - odd))
    return block
