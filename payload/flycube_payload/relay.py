"""Store-and-forward relaying, beside the link and unseen by algorithms.

An object whose quickest way is not the direct one leaves the outbox in a parcel for the next
hop. The last hop unwraps it, so it arrives as if from its first sender, and at most once.
"""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import msgpack

from flycube_payload.contacts import DOWN_FOR_S, Schedule
from flycube_payload.routing import earliest_routes
from flycube_payload.store import Outgoing, Store, StoreFull

FORMAT_VERSION = 1
_RETRY_FULL_S = 30.0


class Parcel(NamedTuple):
    origin: int
    name: str
    targets: list[int]
    #: Links that earlier hops found down, or the parcel would be sent straight back to them.
    broken: list[tuple[int, int]]
    data: bytes


def _unpack(packed: bytes) -> Parcel | None:
    with suppress(ValueError, TypeError):
        version, origin, name, targets, broken, data = msgpack.unpackb(packed)
        if version == FORMAT_VERSION and isinstance(name, str) and isinstance(data, bytes):
            links = [(int(a), int(b)) for a, b in broken]
            return Parcel(int(origin), name, [int(target) for target in targets], links, data)
    return None


class Relay:
    def __init__(self, node_id: int, mission_id: str, store: Store, schedule: Schedule) -> None:
        self._id = node_id
        self._mission = mission_id + "/"
        self._parcels = self._mission + "~"
        self._store = store
        self._schedule = schedule
        #: For each queued object, the peers that were down when it was last routed.
        self._routed: dict[int, set[int]] = {}
        #: Parcels that had no way on, and when to look again.
        self._stuck_s: dict[tuple[int, str], float] = {}

    async def run(self) -> None:
        while True:
            try:
                self._forward_parcels()
                self._route_outbox()
                waits_s = [at_s - self._schedule.now_s() for at_s in self._stuck_s.values()]
                await self._store.changed(min(waits_s, default=None))
            except StoreFull:
                await self._store.changed(_RETRY_FULL_S)

    def _forward_parcels(self) -> None:
        store, now_s = self._store, self._schedule.now_s()
        for sender, name in store.incoming(self._parcels):
            if now_s < self._stuck_s.get((sender, name), now_s) - 1e-3:
                continue
            parcel = _unpack(store.incoming_data(sender, name))
            hops = self._next_hops(parcel) if parcel else {}
            with store.transaction():
                if parcel and self._id in parcel.targets:
                    store.accept(parcel.origin, parcel.name, parcel.data)
                if parcel and set(parcel.targets) - {self._id} and not hops:
                    self._stuck_s[sender, name] = now_s + DOWN_FOR_S
                    continue
                store.discard(sender, name)
                self._stuck_s.pop((sender, name), None)
                for hop, targets in hops.items():
                    self._post(hop, parcel, targets)  # type: ignore[arg-type]

    def _route_outbox(self) -> None:
        down = self._schedule.down()
        queued = [o for o in self._store.outgoing() if o.name.startswith(self._mission)]
        self._routed = {o.id: self._routed[o.id] for o in queued if o.id in self._routed}
        for outgoing in queued:
            is_new = outgoing.id not in self._routed and not outgoing.name.startswith(self._parcels)
            if is_new or (down - self._routed.get(outgoing.id, set())) & set(outgoing.recipients):
                self._route(outgoing)
            self._routed[outgoing.id] = down

    def _route(self, outgoing: Outgoing) -> None:
        store = self._store
        data = store.outgoing_data(outgoing.id)
        is_wrapped = outgoing.name.startswith(self._parcels)
        own = Parcel(self._id, outgoing.name, list(outgoing.recipients), [], data)
        parcel = (_unpack(data) if is_wrapped else None) or own
        hops = self._next_hops(parcel)
        if is_wrapped and hops.keys() <= set(outgoing.recipients):
            return
        detours = {hop: targets for hop, targets in hops.items() if is_wrapped or targets != [hop]}
        if detours:
            with store.transaction():
                for hop, targets in detours.items():
                    store.settle(outgoing.name, outgoing.recipients if is_wrapped else targets)
                    self._post(hop, parcel, targets)

    def _broken(self, parcel: Parcel) -> list[tuple[int, int]]:
        return sorted({*parcel.broken, *((self._id, peer) for peer in self._schedule.down())})

    def _next_hops(self, parcel: Parcel) -> dict[int, list[int]]:
        """The targets by first hop. Empty if the plan has no way to any of them."""
        plan, now_s = self._schedule.contacts, self._schedule.now_s()
        targets = [target for target in parcel.targets if target != self._id]
        broken = self._broken(parcel)
        # Two of a node's links failing is far likelier to be the node.
        dead = {b for a, b in broken if sum(b == other for _, other in broken) > 1}
        live = [target for target in targets if target not in dead]
        size = len(parcel.data)
        routes = earliest_routes(plan, self._id, live, now_s, size, dead, set(broken))
        hops: dict[int, list[int]] = defaultdict(list)
        for target in targets:
            if target in routes:
                hops[routes[target].nodes[1]].append(target)
        if hops:
            # The others wait here, for a direct contact or for this node to be asked again.
            for target in set(targets) - routes.keys():
                hops[target].append(target)
        return hops

    def _post(self, hop: int, parcel: Parcel, targets: list[int]) -> None:
        counter = self._parcels + "count"
        number = int(self._store.load(counter) or 0) + 1
        self._store.save(counter, str(number).encode())
        packed = msgpack.packb(
            [FORMAT_VERSION, parcel.origin, parcel.name, targets, self._broken(parcel), parcel.data]
        )
        self._store.post([hop], f"{self._parcels}{number:x}", packed)
