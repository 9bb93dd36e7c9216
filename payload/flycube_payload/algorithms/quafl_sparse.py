"""QuAFL's midpoints over sparse deltas, which need a model that both ends hold exactly.

So every node follows X by broadcast, and the round's number says whose turn it is:

    client:  u = Code(Y_i - X);  Y_i <- (Y_i + X) / 2
    server:  X <- X + Code(u / 2)
"""

from functools import partial

import numpy as np

from flycube_payload.aggregate import Vector, add_into, mixing_work, pieces_of
from flycube_payload.algorithms.quafl import MIDPOINT
from flycube_payload.algorithms.quafl_turns import make_turns
from flycube_payload.algorithms.replica import Replica
from flycube_payload.algorithms.shared_model import SharedModel
from flycube_payload.algorithms.star import Star
from flycube_payload.algorithms.trainer import Trainer
from flycube_payload.codecs import make_codec
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    model = await SharedModel.restore(node, learner)
    star = Star(node, plan, learner, model)
    turns, trainer = make_turns(node, plan, learner), None
    order = turns.fixed_order()
    if node.id in plan.satellite_ids:
        own = await Replica.restore(node, "Y", learner, make_codec(plan, learner.size))
        trainer = Trainer(node, plan, learner, own, span_rounds=plan.satellites)
    try:
        while model.round < plan.algorithm.rounds:
            client = order[model.round % len(order)]
            if trainer and turns.expects_poll(trainer):
                trainer.start()
            if trainer and client == node.id:
                if star.take_turn():
                    await _contribute(node, star, model, trainer)
            elif star.is_server and star.take_turn():
                star.timeout_s = turns.upload_timeout_s(model.round + 1, client)
                await star.broadcast_mean([client], 0, MIDPOINT)
            await star.advance()
    finally:
        if trainer:
            trainer.stop()
    if star.is_server:
        star.timeout_s = turns.result_timeout_s()
    return await star.finish()


async def _contribute(node: Node, star: Star, model: SharedModel, trainer: Trainer) -> None:
    await trainer.finish()
    own, shared = trainer.model.vector, model.vector

    def take_midpoint() -> None:
        np.subtract(own, shared, out=shared)  # The delta that is sent.
        add_into(own, pieces_of(shared), -MIDPOINT)

    await node.compute("aggregate", mixing_work(len(own)), take_midpoint)
    rebase = partial(trainer.rebase, closed_round=model.round + 1)
    if star.is_server:
        await star.broadcast_mean([node.id], 1, MIDPOINT, rebase)
    else:
        await star.upload(1, rebase)
