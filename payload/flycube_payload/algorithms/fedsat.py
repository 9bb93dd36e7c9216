"""FedSat (Razmi et al.), a baseline: w is the weighted mean of each satellite's latest model.

    satellite:  at each pass return its model w_k, take w, and take all local steps
    server:     w <- w + n_k / n * (w_k - the last w_k), which is one round

n counts the satellites heard so far, so a dead one does not hold w back at the first model.
"""

from functools import partial

import numpy as np

from flycube_payload.aggregate import Vector, add_into
from flycube_payload.algorithms.ground.satellite import ClientUpdate, take_part
from flycube_payload.algorithms.ground.server import Server
from flycube_payload.algorithms.replica import first_model
from flycube_payload.algorithms.shared_model import Update
from flycube_payload.algorithms.stored_vector import StoredVector
from flycube_payload.compute import Work
from flycube_payload.learners import Learner
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import GROUND_ID, Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    if node.id != GROUND_ID:
        work = ClientUpdate(plan.training.local_steps, plan.training.local_steps)
        return await take_part(node, plan, learner, work)
    server = await Server.restore(node, plan, learner)
    await server.start_all()
    while not server.is_done:
        sender, version, update = await server.next_upload()
        member = _Member(node, sender, server.publisher.model.vector)
        if update:
            await member.rebuild(learner, version, update)
            change = await member.change(server.publisher.exact)
            await server.close_round(change, member.share, [sender])
        await server.hand_out([sender])
        server.commit(member.save)
    return await server.finish()


class _Member:
    """One satellite's part in the mean. Only its delta travels, so the server keeps its models."""

    def __init__(self, node: Node, satellite: int, shared: Vector) -> None:
        self._node = node
        self._shared = shared
        self._given = StoredVector(node, f"given/{satellite}")
        self._last = StoredVector(node, f"last/{satellite}")
        self._tiles_name = f"tiles/{satellite}"
        self._tiles: int = node.restore(self._tiles_name, 0)
        self._all_tiles: int = node.restore("all tiles", 0)
        self._is_new = not self._tiles
        self._model: Vector | None = None

    @property
    def share(self) -> float:
        return self._tiles / self._all_tiles

    async def rebuild(self, learner: Learner, version: int, update: Update) -> None:
        """w_k, from the model that it was given and its delta."""
        if version:
            self._model = np.empty_like(self._shared)
            await self._given.copy_to(self._model)
        else:
            self._model = await first_model(self._node, learner)
        add = partial(add_into, self._model, update.pieces, 1)
        await self._node.compute("aggregate", update.adding_work, add)
        if self._is_new:
            self._tiles = update.weight
            self._all_tiles += update.weight

    async def change(self, mean: Vector) -> Vector:
        """w_k less what it replaces: its last model, or for a newcomer its share of the mean."""
        assert self._model is not None
        work = Work(flops=len(mean))
        change: Vector = await self._node.compute("aggregate", work, self._model.copy)
        if self._is_new:
            await self._node.compute("aggregate", work, partial(np.subtract, change, mean, change))
        else:
            await self._last.subtract_from(change)
        return change

    def save(self, step: Checkpoint) -> None:
        self._given.save(step, self._shared)
        if self._model is not None:
            self._last.save(step, self._model)
            step.save(self._tiles_name, self._tiles)
            step.save("all tiles", self._all_tiles)
