"""Which queued object goes next, and when to call an absent peer again."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from random import Random

from flycube_payload.contacts import Schedule
from flycube_payload.store import Outgoing, Store

#: After this long a transfer gives up the channel and competes for it again.
TURN_S = 45.0
#: An object this short goes out unannounced: a collision would cost little.
BLIND_AIRTIME_S = 0.85
#: A smaller object never waits for charge.
BULK_BYTES = 256
_FIRST_BACKOFF_S = 0.1
_LONGEST_BACKOFF_S = 30.0

#: Gives zero if a bulk transfer may take a turn now, or else the seconds until it may ask again.
Hold = Callable[[], Awaitable[float]]


class OutboxWorker(ABC):
    """Gives each object a turn. The real link and the modelled one differ only in `_serve`."""

    def __init__(self, store: Store, random: Random) -> None:
        self._store = store
        self._random = random
        self._waiting_s: dict[int, float] = {}
        self._begun: set[int] = set()
        self._node_id = 0
        self._schedule: Schedule | None = None
        #: For each peer that has not answered: how many turns in a row, and when to try again.
        self._absent: dict[int, tuple[int, float]] = {}
        self.hold: Hold | None = None
        self._held_until_s = -math.inf

    def follow(self, node_id: int, schedule: Schedule) -> None:
        """From now on, call a peer only in its contacts, and report those that fail."""
        self._node_id, self._schedule = node_id, schedule

    @abstractmethod
    async def _serve(self, outgoing: Outgoing, peers: list[int], is_fresh: bool) -> None:
        """One turn. `is_fresh` says that the object is new and some peer is thought to be there."""

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if self._schedule:
                await asyncio.sleep(0)  # The relay has the first word on a new object.
            queued = self._store.outgoing()
            now_s = loop.time()
            self._waiting_s = {o.id: self._waiting_s.get(o.id, now_s) for o in queued}
            self._begun &= self._waiting_s.keys()
            # The longest waiting first, so that no object, large or new, can hold up another.
            queued.sort(key=lambda o: (self._waiting_s[o.id], o.id in self._begun))
            for outgoing in queued:
                if peers := [p for p in outgoing.recipients if self._due_s(outgoing, p) <= now_s]:
                    if self.hold and self._is_bulk(outgoing):
                        if wait_s := await self.hold():
                            self._held_until_s = loop.time() + wait_s
                        if wait_s or not self._store.owed(outgoing.id):
                            break
                    is_fresh = outgoing.id not in self._begun and not set(peers) <= set(
                        self._absent
                    )
                    await self._serve(outgoing, peers, is_fresh)
                    self._waiting_s[outgoing.id] = loop.time()
                    self._begun.add(outgoing.id)
                    break
            else:
                retries_s = [self._due_s(o, peer) for o in queued for peer in o.recipients]
                wait_s = min(retries_s, default=math.inf) - now_s + 1e-3
                await self._store.changed(wait_s if wait_s < math.inf else None)

    def _is_bulk(self, outgoing: Outgoing) -> bool:
        return self._store.outgoing_size(outgoing.id) >= BULK_BYTES

    def _due_s(self, outgoing: Outgoing, peer: int) -> float:
        retry_s = self._retry_s(peer)
        is_held = self._held_until_s > retry_s and self._is_bulk(outgoing)
        return self._held_until_s if is_held else retry_s

    def _retry_s(self, peer: int) -> float:
        retry_s = self._absent.get(peer, (0, -1.0))[1]
        if self._schedule is None:
            return retry_s
        time_s = self._schedule.now_s()
        contact = self._schedule.contacts.next(self._node_id, peer, time_s)
        if contact and contact.start_s <= time_s:
            return retry_s
        self._absent.pop(peer, None)
        return asyncio.get_running_loop().time() + contact.start_s - time_s if contact else math.inf

    def _heard(self, peer: int) -> None:
        self._absent.pop(peer, None)
        if self._schedule and self._schedule.heard(peer):
            self._store.wake()

    def _back_off(self, peer: int, poll_airtime_s: float) -> None:
        misses = self._absent.get(peer, (0, 0.0))[0] + 1
        # Calling an absent peer may take about 1% of the channel.
        longest_s = min(300 * poll_airtime_s, _LONGEST_BACKOFF_S)
        pause_s = min(_FIRST_BACKOFF_S * 2 ** min(misses, 16), longest_s)
        now_s = asyncio.get_running_loop().time()
        self._absent[peer] = (misses, now_s + pause_s * self._random.uniform(0.5, 1.5))
        if self._schedule and self._schedule.missed(self._node_id, peer, misses):
            self._store.wake()

    def _settle(self, outgoing: Outgoing, peer: int) -> None:
        # The name may by now belong to another object.
        if peer in self._store.owed(outgoing.id):
            self._store.settle(outgoing.name, [peer])
