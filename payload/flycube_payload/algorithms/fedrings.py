"""FedRings. In each round every satellite k trains from the shared model w on its n_k tiles:

    along a ring:  s_k = ASIA(s_(k-1) + n_k * (w_k - w))
    coordinator:   d   = ASIA(server_rate * sum(s of each ring's sink) / sum(n_k))
    all:           w  <- w + d,  and the mask marks where d is largest

ASIA keeps what it leaves out, and adds that to the same node's next input. Where a sum is
missing, a stable neighbour's last one stands in.
"""

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.rings.exchange import Exchange
from flycube_payload.algorithms.shared_model import SharedModel
from flycube_payload.algorithms.trainer import train_round
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    if node.schedule:
        node.schedule.paths[node.mission_id] = plan.fedrings.paths if plan.fedrings.com else 0
    model = await SharedModel.restore(node, learner)
    while model.round < plan.algorithm.rounds:
        exchange = Exchange(node, plan, learner, model)
        chain = next((chain for chain in exchange.chains if node.id in chain), None)
        if chain and not exchange.has_sent:
            if exchange.is_decided:
                exchange.show_life()
            else:
                if not exchange.has_term:
                    await train_round(node, plan, learner, model.vector, model.round)
                    await exchange.keep_term()
                await exchange.add_upstream(chain)
                await exchange.pass_on(chain)
        if node.id == plan.server_id and not exchange.is_decided:
            await exchange.add_rings()
            await exchange.send_mean()
        await exchange.apply_result()
    await Exchange(node, plan, learner, model).finish()
    return model.vector
