"""A model that arrives whole in each round, since a newcomer has nothing to add a delta to."""

import numpy as np

from flycube_payload.algorithms.replica import Replica
from flycube_payload.algorithms.shared_model import SharedModel
from flycube_payload.codecs import make_codec
from flycube_payload.node import Node
from flycube_payload.plan import Plan


class PassedModel(SharedModel):
    def __init__(self, node: Node, plan: Plan, size: int) -> None:
        # An idle satellite never writes to it, so its pages take no memory.
        super().__init__(node, np.empty(size, np.float32))
        self._whole = Replica(node, "whole", make_codec(plan, size), self.vector)

    async def publish(self) -> bytes:
        """`vector` becomes exactly what the receivers will decode."""
        return await self._whole.publish()

    async def adopt(self, published: bytes) -> None:
        """Deltas are then for this model. Raises DecodingFailure."""
        await self._whole.adopt(published)
        await self._take_digest()
