"""FedAvgSat, the FLyCube paper's Algorithm 1, with Algorithms 5 and 6 as its selections.

server:     S <- the first min(C, K) satellites to pass a station; send each w in its pass
satellite:  take all local steps; at the next pass, return u_k = Code(w_k - w)
server:     w <- w + server_rate * sum(n_k * u_k) / sum(n_k), when all of S are back
"""

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.ground.rounds import serve_rounds
from flycube_payload.algorithms.ground.satellite import ClientUpdate, take_part
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import GROUND_ID, Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    work = ClientUpdate(least_steps=plan.training.local_steps, most_steps=plan.training.local_steps)
    if node.id == GROUND_ID:
        return await serve_rounds(node, plan, learner, work.timetable(node, plan, learner))
    return await take_part(node, plan, learner, work)
