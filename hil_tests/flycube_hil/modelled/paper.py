"""The `paper` link profile: any number of transfers at once, each taking its contact's latency."""

import asyncio
from collections.abc import Sequence
from typing import Self

from flycube_hil.air import Transmission
from flycube_hil.clock import VirtualLoop
from flycube_hil.geometry import Geometry
from flycube_hil.modelled.buses import SILENT_RETRY_S, ModelledBuses
from flycube_payload.contacts import DOWN_AFTER_MISSES, DOWN_AFTER_S, Schedule
from flycube_payload.link.outbox import Hold
from flycube_payload.store import Outgoing, Store

#: The papers charge for models alone, so anything smaller than this is free.
FREE_BYTES = 256


class PaperNetwork(ModelledBuses):
    """Stands where a `Constellation` does. The geometry only says which contacts fail."""

    ready_s = 0.0

    def __init__(self, node_ids: Sequence[int], geometry: Geometry) -> None:
        super().__init__()
        self._holds: dict[int, Hold] = {}
        self.loop = VirtualLoop()
        self.stores = {node_id: Store(salt=bytes(4)) for node_id in node_ids}
        self.transmissions: list[Transmission] = []
        self._geometry = geometry

    def follow(self, node_id: int, schedule: Schedule) -> None:
        self.loop.spawn(self._serve(node_id, schedule))

    def hold_transfers(self, node_id: int, hold: Hold) -> None:
        self._holds[node_id] = hold

    def reboot(self, node_id: int) -> None:
        """This link holds nothing that a reboot would lose."""

    async def _serve(self, node_id: int, schedule: Schedule) -> None:
        store = self.stores[node_id]
        carriers: dict[tuple[int, int], asyncio.Task[None]] = {}
        while True:
            owed = {(o.id, peer): o for o in store.outgoing() for peer in o.recipients}
            for key in [key for key in carriers if key not in owed]:
                carriers.pop(key).cancel()
            for key, outgoing in owed.items():
                if key not in carriers:
                    carriers[key] = self.loop.spawn(
                        self._carry(node_id, key[1], outgoing, schedule)
                    )
            await store.changed()

    async def _carry(self, sender: int, peer: int, outgoing: Outgoing, schedule: Schedule) -> None:
        loop, store = self.loop, self.stores[sender]
        # The relay has the first word on a new object.
        await asyncio.sleep(1e-6)
        while contact := schedule.contacts.next(sender, peer, loop.now_s):
            await asyncio.sleep(contact.start_s - loop.now_s + 1e-6)
            if peer not in store.owed(outgoing.id):
                return
            if wait_s := await self._power_wait_s(sender, outgoing):
                await asyncio.sleep(wait_s)
                continue
            if peer not in self.silent and self._geometry.path(sender, peer, loop.now_s):
                data = store.outgoing_data(outgoing.id)
                duration_s = contact.latency_s if len(data) >= FREE_BYTES else 0.0
                sent = Transmission(sender, loop.now_s, loop.now_s + duration_s, len(data))
                self.transmissions.append(sent)
                await asyncio.sleep(duration_s)
                schedule.heard(peer)
                self.stores[peer].accept(sender, outgoing.name, data)
                store.settle(outgoing.name, [peer])
                return
            if schedule.missed(sender, peer, DOWN_AFTER_MISSES):
                store.wake()
            await asyncio.sleep(DOWN_AFTER_S + 1e-3)

    async def _power_wait_s(self, sender: int, outgoing: Outgoing) -> float:
        if sender in self.silent:
            return SILENT_RETRY_S
        hold = self._holds.get(sender)
        if hold and self.stores[sender].outgoing_size(outgoing.id) >= FREE_BYTES:
            return await hold()
        return 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.loop.close()
        finally:
            for store in self.stores.values():
                store.close()
