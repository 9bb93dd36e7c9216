"""Flies a plan with a courier in place of the radios: whole objects, one at a time."""

import asyncio

from flycube_hil.clock import VirtualLoop
from flycube_payload.algorithms import fly_learner
from flycube_payload.compute import ChargedComputer
from flycube_payload.node import Node, Observer
from flycube_payload.store import Store

RATE_BYTES_PER_S = 2200


class Flight(Observer):
    def __init__(self, plan, make_learner):
        self.plan = plan
        self.loop = VirtualLoop()
        self.stores = {node_id: Store() for node_id in plan.node_ids}
        self.unreachable = set()
        self.tasks = {}
        self.rounds, self.notes, self.carried, self.activities = [], [], [], set()
        self._make_learner = make_learner
        self._channel = asyncio.Lock()
        for node_id in plan.node_ids:
            self.boot(node_id)
            self.loop.spawn(self._carry(node_id))

    def boot(self, node_id):
        """Start a node, or cut its power and start it again with only its store."""
        if node_id in self.tasks:
            self.tasks[node_id].cancel()
        node = Node(node_id, "test", self.stores[node_id], ChargedComputer(), self)
        flying = fly_learner(node, self.plan, self._make_learner(node_id))
        self.tasks[node_id] = self.loop.spawn(flying)

    def finish(self):
        """The final weights of each reachable node."""

        async def results():
            return {n: await task for n, task in self.tasks.items() if n not in self.unreachable}

        try:
            return self.loop.run(results())
        finally:
            self.loop.close()

    async def _carry(self, sender):
        store = self.stores[sender]
        while True:
            ready = [item for item in store.outgoing() if self._hearers(sender, item)]
            if not ready:
                await store.changed(60 if store.outgoing() else None)
                continue
            item, data = ready[0], store.outgoing_data(ready[0].id)
            async with self._channel:
                await asyncio.sleep(len(data) / RATE_BYTES_PER_S)
            self.carried.append((sender, item.name, len(data)))
            for recipient in self._hearers(sender, item):
                self.stores[recipient].accept(sender, item.name, data)
                store.settle(item.name, [recipient])

    def _hearers(self, sender, item):
        return [] if sender in self.unreachable else sorted({*item.recipients} - self.unreachable)

    def computed(self, node_id, activity, start_s, end_s):
        if end_s > start_s:
            self.activities.add(activity)

    def round_closed(self, node_id, number, weights, contributors):
        self.rounds.append((number, *contributors, {k: v.copy() for k, v in weights().items()}))

    def noted(self, node_id, text):
        self.notes.append(text)
