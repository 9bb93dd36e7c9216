"""One host's whole link: its bus port, object transfer both ways, and commanding."""

import asyncio
from collections.abc import Coroutine
from random import Random, SystemRandom
from typing import Any

from flycube_payload.contacts import Schedule
from flycube_payload.link.bus_port import BusPort
from flycube_payload.link.commander import Commander
from flycube_payload.link.keys import Key
from flycube_payload.link.outbox import Hold
from flycube_payload.link.progress import Progress
from flycube_payload.link.receiver import Receiver
from flycube_payload.link.sender import Sender
from flycube_payload.store import Store


class Endpoint:
    """Without a store it only commands, and acknowledges no object."""

    def __init__(self, key: Key, store: Store | None, random: Random | None = None) -> None:
        random = random or SystemRandom()
        self._services = asyncio.TaskGroup()
        self.port = BusPort(key)
        self.commander = Commander(self.port, random)
        self._sender = Sender(self.port, store, random) if store else None
        self._receiver = Receiver(self.port, store) if store else None

    @property
    def node_id(self) -> int:
        assert self.port.state, "the bus has not answered yet"
        return self.port.state.node_id

    @property
    def bytes_sent(self) -> int:
        return self.port.bytes_sent

    @property
    def airtime_s(self) -> float:
        return self.port.airtime_s

    def follow(self, node_id: int, schedule: Schedule) -> None:
        if self._sender:
            self._sender.follow(node_id, schedule)

    def hold_transfers(self, hold: Hold) -> None:
        if self._sender:
            self._sender.hold = hold

    def transfers(self) -> list[Progress]:
        """Objects that are queued or half received."""
        return [one for end in (self._sender, self._receiver) if end for one in end.progress()]

    def add_service(self, service: Coroutine[Any, Any, None]) -> None:
        """Run this beside the running link. If it fails, so does the link."""
        self._services.create_task(service)

    async def run(self) -> None:
        try:
            async with self._services:
                self.add_service(self.port.keep_alive())
                if self._sender:
                    self.add_service(self._sender.run())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
