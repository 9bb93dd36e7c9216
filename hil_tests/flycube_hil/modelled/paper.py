"""The `paper` link profile: any number of transfers at once, each taking its contact's latency."""

import asyncio
from collections.abc import Sequence
from functools import partial

from flycube_hil.air import Transmission
from flycube_hil.geometry import Geometry
from flycube_hil.modelled.buses import SILENT_RETRY_S, ModelledBuses
from flycube_hil.modelled.message_loss import LOSS_TIMEOUT_S, MessageLoss
from flycube_payload.contacts import DOWN_AFTER_MISSES, DOWN_AFTER_S, Schedule
from flycube_payload.link.outbox import Hold

#: The papers charge for models alone, so anything smaller than this is free.
FREE_BYTES = 256
#: By object and recipient.
_Carriers = dict[int, dict[int, asyncio.Task[None]]]


class PaperNetwork(ModelledBuses):
    """Stands where a `Constellation` does. The geometry only says which contacts fail."""

    def __init__(
        self, node_ids: Sequence[int], geometry: Geometry, message_loss: float = 0.0, seed: int = 0
    ) -> None:
        super().__init__(node_ids)
        self._holds: dict[int, Hold] = {}
        self.transmissions: list[Transmission] = []
        self._geometry = geometry
        self._losses = {node_id: MessageLoss(message_loss, seed, node_id) for node_id in node_ids}

    def follow(self, node_id: int, schedule: Schedule) -> None:
        store = self.stores[node_id]
        store.on_outbox = partial(self._dispatch, node_id, schedule, {})
        for outgoing in store.outgoing():
            store.on_outbox(outgoing.id)

    def hold_transfers(self, node_id: int, hold: Hold) -> None:
        self._holds[node_id] = hold

    def reboot(self, node_id: int) -> None:
        """This link holds nothing that a reboot would lose."""

    def _dispatch(
        self, sender: int, schedule: Schedule, carriers: _Carriers, object_id: int
    ) -> None:
        """Keep one carrier for each node that is owed the object."""
        owed = self.stores[sender].owed(object_id)
        if object_id not in carriers:
            carriers[object_id] = {
                peer: self.loop.spawn(self._carry(sender, peer, object_id, schedule))
                for peer in owed
            }
        tasks = carriers[object_id]
        for peer in tasks.keys() - owed:
            if (task := tasks.pop(peer)) is not asyncio.current_task(self.loop):
                task.cancel()
        if not tasks:
            del carriers[object_id]

    async def _carry(self, sender: int, peer: int, object_id: int, schedule: Schedule) -> None:
        loop, store, losses = self.loop, self.stores[sender], 0
        # The relay has the first word on a new object.
        if not loop.skip(1e-6):
            await asyncio.sleep(1e-6)
        while contact := schedule.contacts.next(sender, peer, loop.now_s):
            if not loop.skip(closed_s := contact.start_s - loop.now_s + 1e-6):
                await asyncio.sleep(closed_s)
            if wait_s := await self._power_wait_s(sender, object_id):
                await asyncio.sleep(wait_s)
                continue
            if peer not in self.silent and self._geometry.path(sender, peer, loop.now_s):
                data = store.outgoing_data(object_id)
                duration_s = contact.latency_s if len(data) >= FREE_BYTES else 0.0
                sent = Transmission(sender, loop.now_s, loop.now_s + duration_s, len(data))
                self.transmissions.append(sent)
                if not loop.skip(duration_s):
                    await asyncio.sleep(duration_s)
                if self._losses[sender].strikes():
                    losses += 1
                    await asyncio.sleep(LOSS_TIMEOUT_S)
                    schedule.missed(sender, peer, losses)
                    store.wake()
                    await asyncio.sleep(1e-6)  # The algorithm may cancel, or the relay reroute.
                    continue
                schedule.heard(peer)
                name = store.outgoing_name(object_id)
                self.stores[peer].accept(sender, name, data)
                store.settle(name, [peer])
                return
            if schedule.missed(sender, peer, DOWN_AFTER_MISSES):
                store.wake()
            await asyncio.sleep(DOWN_AFTER_S + 1e-3)

    async def _power_wait_s(self, sender: int, object_id: int) -> float:
        if sender in self.silent:
            return SILENT_RETRY_S
        hold = self._holds.get(sender)
        if hold and self.stores[sender].outgoing_size(object_id) >= FREE_BYTES:
            return await hold()
        return 0.0
