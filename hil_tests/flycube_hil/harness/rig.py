"""What a bench stands on: a link to each board, and a clock that moves only inside `run`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, TypeVar

from flycube_payload.link.endpoint import Endpoint
from flycube_payload.link.keys import Key
from flycube_payload.store import Store

Value = TypeVar("Value")
EMULATED_NODES = (0, 1, 2, 3, 4, 5)


class Rig(ABC):
    fidelity: str
    key: Key
    #: None on the emulated bench, where no licence applies.
    frequency_khz: int | None = None
    may_transmit = True

    def __init__(self) -> None:
        #: Where each node is, in words.
        self.places: dict[int, str] = {}
        self.endpoints: dict[int, Endpoint] = {}
        self.stores: dict[int, Store] = {}
        #: Boards that are there but hold another key. Their tests fail, and the rest go on.
        self.strangers: set[int] = set()

    @abstractmethod
    def run(self, main: Coroutine[Any, Any, Value]) -> Value:
        """Serve every link until `main` ends."""

    @abstractmethod
    def now_s(self) -> float: ...

    def start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Have `job` go on during later calls of `run`."""

        async def create() -> asyncio.Task[None]:
            return asyncio.create_task(job)

        return self.run(create())

    def stop(self, task: asyncio.Task[None]) -> None:
        """End a job, and raise what it raised."""

        async def cancel() -> None:
            task.cancel()
            await asyncio.wait([task])

        self.run(cancel())
        if not task.cancelled():
            task.result()
