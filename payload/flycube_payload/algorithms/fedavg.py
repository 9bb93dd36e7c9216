"""FedAvg. In each round every satellite k trains from the shared model w on its n_k tiles:

    satellite:  u_k = Code(w_k - w)
    server:     w  <- w + Code(server_rate * sum(n_k * u_k) / sum(n_k))

Code keeps what it leaves out, and adds that to its next input. The sums are over the satellites
that were heard in time.
"""

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.shared_model import SharedModel
from flycube_payload.algorithms.star import Star
from flycube_payload.algorithms.trainer import train_round
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    model = await SharedModel.restore(node, learner)
    star = Star(node, plan, learner, model)
    tiles = learner.samples if node.id in plan.satellite_ids else 0
    while model.round < plan.algorithm.rounds:
        if star.take_turn():
            if node.id in plan.satellite_ids:
                await train_round(node, plan, learner, model.vector, model.round)
            await model.subtract_base()
            if star.is_server:
                await star.broadcast_mean(plan.satellite_ids, tiles, plan.algorithm.server_rate)
            else:
                await star.upload(tiles)
        await star.advance()
    return await star.finish()
