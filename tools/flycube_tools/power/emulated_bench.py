"""One emulated FLyCube, with a Pico and an INA260 on its supply, in virtual time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from flycube_ground.firmware_image import write_files
from flycube_ground.logger_image import logger_files
from flycube_hil.clock import VirtualLoop
from flycube_hil.constellation import Constellation
from flycube_hil.pico import Pico
from flycube_hil.satellite_supply import SatelliteSupply
from flycube_hil.usb import HostWrite
from flycube_tools.power.recorder import Recorder
from flycube_tools.power.stepping import Subject

_NODE = 1


class _Cable:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def attach(self, write: HostWrite) -> None:
        """The logger takes no commands."""

    def detach(self) -> None:
        """The recorder notices the silence."""

    def feed(self, data: bytes) -> None:
        self._recorder.feed(data)


class EmulatedBench:
    def __init__(
        self,
        stack: ExitStack,
        draw_mw: Mapping[str, float],
        seed: int,
        loop: VirtualLoop | None = None,
    ) -> None:
        drive = Path(stack.enter_context(TemporaryDirectory(prefix="flycube-pico-")))
        write_files(logger_files({"channels": "satellite:0x40"}), drive)
        self.boards = Constellation([_NODE], seed=seed, settings={"bench": "yes"}, loop=loop)
        self.supply = SatelliteSupply(self.boards.air, _NODE, draw_mw)
        self.pico = Pico(self.boards.loop, drive, Random(f"pico {seed}"))
        self.pico.fit_ina260(0x40, self.supply)
        self.pico.reset()
        stack.enter_context(self.boards)
        stack.callback(self.pico.processor.halt)
        self.subject = Subject(self.boards.hosts[_NODE].endpoint.port, self._training)

    def run(self, recorder: Recorder, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.pico.usb.plug(_Cable(recorder))
        self.boards.loop.run(main())

    @asynccontextmanager
    async def _training(self) -> AsyncIterator[None]:
        from flycube_tools.power.training_load import training_step

        work, job = training_step()

        async def train() -> None:
            while True:
                await self.supply.run(work, job)

        task: asyncio.Task[None] = self.boards.loop.spawn(train())
        try:
            yield
        finally:
            task.cancel()
