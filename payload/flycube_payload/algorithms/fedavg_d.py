"""Decentralised FedAvg: train, then take the mean of self and the neighbours heard, by tiles."""

from collections.abc import Sequence

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms import gossip
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import Plan


def _shares(own: gossip.Standing, heard: Sequence[gossip.Standing]) -> list[float]:
    tiles = own.tiles + sum(other.tiles for other in heard)
    return [other.tiles / tiles for other in heard]


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    return await gossip.run(node, plan, learner, _shares, trains_first=True)
