"""Five satellites and a ground modem, in virtual time."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from flycube_hil.constellation import Constellation
from flycube_hil.harness.rig import EMULATED_NODES, Rig, Value
from flycube_payload.link.serial_port import FIRST_ANSWER_S


class EmulatedRig(Rig):
    fidelity = "emulated: no real board took part, and times are virtual"

    def __init__(self, stack: ExitStack, prepare: Callable[[Constellation], object]) -> None:
        super().__init__()
        boards = Constellation(EMULATED_NODES[1:], EMULATED_NODES[:1], settings={"bench": "yes"})
        boards.air.keeps_record = False
        prepare(boards)
        stack.enter_context(boards)
        self._loop = boards.loop
        self.key = boards.key
        self.stores = boards.stores
        for node, host in boards.hosts.items():
            self.places[node] = "emulated"
            self.endpoints[node] = host.endpoint
            self.run(self._greet(node))

    async def _greet(self, node: int) -> None:
        endpoint = self.endpoints[node]
        try:
            await asyncio.wait_for(endpoint.commander.next_ticket(node), FIRST_ANSWER_S)
        except TimeoutError:
            if endpoint.port.state:
                self.strangers.add(node)

    def run(self, main: Coroutine[Any, Any, Value]) -> Value:
        return self._loop.run(main)

    def now_s(self) -> float:
        return self._loop.now_s
