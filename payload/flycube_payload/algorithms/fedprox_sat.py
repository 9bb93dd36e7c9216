"""FedProxSat, the FLyCube paper's Algorithm 3. Its rounds are those of FedAvgSat.

    satellite:  until the next pass, and for at most the local steps,
                descend on loss(w_k) + mu / 2 * |w_k - w|^2

A pass that comes before `ground.min_steps` are done does not count.
"""

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.ground.rounds import serve_rounds
from flycube_payload.algorithms.ground.satellite import ClientUpdate, take_part
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import GROUND_ID, Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    work = ClientUpdate(plan.ground.min_steps, plan.training.local_steps, plan.ground.proximal_mu)
    if node.id == GROUND_ID:
        return await serve_rounds(node, plan, learner, work.timetable(node, plan, learner))
    return await take_part(node, plan, learner, work)
