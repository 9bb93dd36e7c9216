"""The boards of a bench file, on this computer's ports or on Pis, in real time."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from flycube_hil.bench_file import load_bench
from flycube_hil.harness.rig import Rig, Value
from flycube_hil.ssh import remote_port
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_payload.link.serial_port import WrongKey, open_link
from flycube_payload.store import Store


class SerialRig(Rig):
    fidelity = "serial: whatever answers on the bench file's ports, in real time"

    def __init__(self, stack: ExitStack, path: Path, only: int | None = None) -> None:
        super().__init__()
        bench = load_bench(path)
        self._keys = bench.keys
        self.key = read_key(bench.keys)
        self.may_transmit = bench.may_transmit
        self.frequency_khz = bench.radio.frequency_khz
        self._links: list[asyncio.Task[None]] = []
        ports = {}
        for node, place in sorted(bench.nodes.items()):
            if only not in (None, node):
                continue
            self.places[node] = f"{place.port} on {place.ssh}" if place.ssh else place.port
            self.stores[node] = stack.enter_context(closing(Store()))
            ports[node] = stack.enter_context(remote_port(place)) if place.ssh else place.port
        # Entered last, so that it cancels the links while their ports and stores still exist.
        self._runner = stack.enter_context(asyncio.Runner())
        # Each port keeps a thread reading.
        self._runner.get_loop().set_default_executor(ThreadPoolExecutor(len(ports) + 2))
        for node, port in ports.items():
            self._runner.run(self._connect(node, str(port)))

    async def _connect(self, node: int, port: str) -> None:
        async def hold() -> None:
            async with open_link(port, self._keys, self.stores[node]) as endpoint:
                self.endpoints[node] = endpoint
                await asyncio.Event().wait()

        link = asyncio.create_task(hold())
        while node not in self.endpoints and not link.done():
            await asyncio.sleep(0.01)
        try:
            if link.done():
                link.result()
        except WrongKey:
            self.strangers.add(node)
            return
        except InputError as error:
            raise InputError(f"Node {node} ({self.places[node]}) is absent. {error}") from None
        self._links.append(link)
        if (found := self.endpoints[node].node_id) != node:
            raise InputError(f"The board at {self.places[node]} is node {found}, not node {node}.")

    def run(self, main: Coroutine[Any, Any, Value]) -> Value:
        try:
            return self._runner.run(main)
        finally:
            # A link ends only by failing, and that is then the cause of whatever went wrong.
            for link in self._links:
                if link.done():
                    link.result()

    def now_s(self) -> float:
        return self._runner.get_loop().time()
