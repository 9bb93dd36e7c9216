"""FedBuffSat, the FLyCube paper's Algorithm 4, with FedBuff's weights for stale updates.

satellite:  at each pass return u_k, take the newest w, and train on as in FedProxSat
server:     buffer u_k, unless its staleness t_k, in rounds, is past the bound
            once min(D, K) are buffered:
            w <- w + server_rate * sum(n_k * u_k / sqrt(1 + t_k)) / sum(n_k)
"""

import math

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.ground.buffer import Buffer
from flycube_payload.algorithms.ground.satellite import ClientUpdate, take_part
from flycube_payload.algorithms.ground.server import Server
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.plan import GROUND_ID, Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    settings = plan.ground
    if node.id != GROUND_ID:
        work = ClientUpdate(settings.min_steps, plan.training.local_steps, settings.proximal_mu)
        return await take_part(node, plan, learner, work)
    server = await Server.restore(node, plan, learner)
    buffer = await Buffer.restore(node, learner)
    await server.start_all()
    while not server.is_done:
        sender, version, update = await server.next_upload()
        staleness = server.version - version
        if staleness > settings.max_staleness:
            node.note(f"Dropped satellite {sender}'s update, whose staleness is {staleness}.")
        elif update:
            await buffer.add(sender, update, discount=1 / math.sqrt(1 + staleness))
        if len(buffer.senders) == min(settings.buffer, plan.satellites):
            await buffer.close_round(server, plan.algorithm.server_rate)
        await server.hand_out([sender])
        server.commit(buffer.save)
    return await server.finish()
