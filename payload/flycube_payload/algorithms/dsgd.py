"""Decentralised SGD: w_i <- sum_j W_ij * w_j - rate * gradient(w_i), with Metropolis weights."""

from collections.abc import Sequence

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms import gossip
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import Plan


def _shares(own: gossip.Standing, heard: Sequence[gossip.Standing]) -> list[float]:
    return [1 / (1 + max(own.degree, other.degree)) for other in heard]


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    return await gossip.run(node, plan, learner, _shares, trains_first=False)
