"""A link with no radio, for the memory benchmark: objects pass through one folder for each node.

Run as a module, this is the `flycube` command with that link. --port is then the node's folder,
which is named after its id and in which the process leaves its peak memory.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgpack

from flycube_payload.store import Store
from flycube_tools.benchmarks.peak_memory import peak_mib

PEAK_FILE = "peak_kib"
_POLL_S = 0.05


class FolderLink:
    """Offers as much of an Endpoint as the payload service reads."""

    bytes_sent, airtime_s = 0, 0.0

    def __init__(self, folder: Path, store: Store) -> None:
        self.node_id = int(folder.name)
        self.port = self.commander = self
        self._folder = folder
        self._store = store

    def trouble(self) -> str:
        return ""

    def add_service(self, service: Coroutine[Any, Any, None]) -> None:
        """The telemetry log needs a board, and there is none."""
        service.close()

    def exchange(self) -> None:
        store = self._store
        for item in store.outgoing():
            letter = msgpack.packb((self.node_id, item.name, store.outgoing_data(item.id)))
            for recipient in item.recipients:
                draft = self._folder.with_name(str(recipient)) / f"{item.id:09}-{self.node_id}"
                draft.write_bytes(letter)
                draft.rename(draft.with_suffix(".letter"))
            store.settle(item.name, item.recipients)
        for path in sorted(self._folder.glob("*.letter")):
            store.accept(*msgpack.unpackb(path.read_bytes()))
            path.unlink()

    async def run(self) -> None:
        while True:
            self.exchange()
            await self._store.changed(_POLL_S)


@asynccontextmanager
async def open_folder_link(folder: Path, store: Store) -> AsyncIterator[FolderLink]:
    link = FolderLink(folder, store)
    try:
        async with asyncio.TaskGroup() as group:
            running = group.create_task(link.run())
            yield link
            running.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    link.exchange()


def _main() -> None:
    from flycube_tools import cli, payload_service

    folder = Path(sys.argv[sys.argv.index("--port") + 1])
    vars(payload_service)["open_link"] = lambda port, keys, store: open_folder_link(folder, store)
    try:
        cli.main()
    finally:
        (folder / PEAK_FILE).write_text(str(round(1024 * peak_mib())))


if __name__ == "__main__":
    _main()
