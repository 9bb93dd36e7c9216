"""After the last round, the nodes agree on the tensors that are not in the model's vector."""

from flycube_payload.aggregate import Vector
from flycube_payload.learners import Learner
from flycube_payload.node import Node, Weights
from flycube_payload.plan import Plan


async def agree(node: Node, plan: Plan, learner: Learner, vector: Vector) -> Weights:
    return learner.weights(vector)
