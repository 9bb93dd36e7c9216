"""A vector that lives in the store, and is never in memory as a whole."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.node import Checkpoint, Node

#: Each part is a row of its own, since SQLite walks a row from its start to reach an offset.
PART_VALUES = 2**18


class StoredVector:
    """Reads as zeros until it is first saved. Each operation changes `vector` in place."""

    def __init__(self, node: Node, name: str) -> None:
        self._node = node
        self._name = name

    def save(self, step: Checkpoint, vector: Vector) -> None:
        for name, part in self._parts(vector):
            step.save_bytes(name, part.data)

    async def copy_to(self, vector: Vector) -> None:
        await self._stream(vector, np.copyto)

    async def add_to(self, vector: Vector) -> None:
        await self._stream(vector, lambda part, stored: np.add(part, stored, out=part))

    async def subtract_from(self, vector: Vector) -> None:
        await self._stream(vector, lambda part, stored: np.subtract(part, stored, out=part))

    async def _stream(self, vector: Vector, operate: Callable[[Vector, Vector], object]) -> None:
        for name, part in self._parts(vector):
            stored = np.frombuffer(self._node.restore_bytes(name) or bytes(part.nbytes), np.float32)
            work = Work(flops=2 * len(part))  # To read it, and to use it.
            await self._node.compute("aggregate", work, partial(operate, part, stored))

    def _parts(self, vector: Vector) -> list[tuple[str, Vector]]:
        if len(vector) <= PART_VALUES:
            return [(f"{self._name}/0", vector)]
        starts = range(0, len(vector), PART_VALUES)
        return [(f"{self._name}/{at}", vector[at : at + PART_VALUES]) for at in starts]
