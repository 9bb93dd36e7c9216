"""The updates of the open round, as a weighted sum that survives a reboot."""

from functools import partial

import numpy as np

from flycube_payload.aggregate import add_into
from flycube_payload.algorithms.ground.server import Server
from flycube_payload.algorithms.shared_model import Update
from flycube_payload.algorithms.stored_vector import StoredVector
from flycube_payload.compute import Work
from flycube_payload.learners import Learner
from flycube_payload.learners.hollow import vector_shape
from flycube_payload.node import Checkpoint, Node


class Buffer:
    def __init__(self, node: Node, learner: Learner) -> None:
        self._node = node
        self._sum = np.zeros(vector_shape(learner), np.float32)
        self._stored = StoredVector(node, "sum")
        self._is_saved = True
        self.senders: list[int]
        self.senders, self._tiles = node.restore("buffer", ([], 0))

    @classmethod
    async def restore(cls, node: Node, learner: Learner) -> "Buffer":
        buffer = cls(node, learner)
        if buffer.senders:
            await buffer._stored.copy_to(buffer._sum)
        return buffer

    async def add(self, sender: int, update: Update, discount: float = 1.0) -> None:
        add = partial(add_into, self._sum, update.pieces, discount * update.weight)
        await self._node.compute("aggregate", update.adding_work, add)
        self.senders.append(sender)
        self._tiles += update.weight
        self._is_saved = False

    async def close_round(self, server: Server, rate: float) -> None:
        """w <- w + rate * sum / tiles, and start afresh."""
        await server.close_round(self._sum, rate / self._tiles, self.senders)
        await self._node.compute("aggregate", Work(len(self._sum)), partial(self._sum.fill, 0))
        self.senders, self._tiles, self._is_saved = [], 0, False

    def save(self, step: Checkpoint) -> None:
        if not self._is_saved:
            step.save("buffer", (self.senders, self._tiles))
            if self.senders:
                self._stored.save(step, self._sum)
        self._is_saved = True
