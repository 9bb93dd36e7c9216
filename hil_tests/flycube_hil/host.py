"""A Pi or a ground computer in virtual time: the real link code on an emulated USB port."""

import asyncio
from collections.abc import Callable, Coroutine
from random import Random
from typing import Any

from flycube_hil.clock import VirtualLoop
from flycube_hil.usb import Usb, UsbHost
from flycube_payload.link.endpoint import Endpoint
from flycube_payload.link.keys import Key
from flycube_payload.store import Store

Program = Callable[["Host"], Coroutine[Any, Any, object]]


class Host:
    """Only its store survives `power_off`."""

    def __init__(self, loop: VirtualLoop, usb: Usb, key: Key, store: Store, random: Random) -> None:
        self._loop = loop
        self._usb = usb
        self._key = key
        self._random = random
        self._tasks: list[asyncio.Task[Any]] = []
        self.store = store
        #: Started anew at each power-on, like services.
        self.programs: list[Program] = []
        #: Stands between the link and the USB port, where a test can damage bytes.
        self.cable: Callable[[UsbHost], UsbHost] = lambda port: port

    @property
    def is_on(self) -> bool:
        return bool(self._tasks)

    def power_on(self) -> None:
        self.endpoint = Endpoint(self._key, self.store, self._random)
        self._usb.plug(self.cable(self.endpoint.port))
        coroutines = [self.endpoint.run(), *(program(self) for program in self.programs)]
        self._tasks = [self._loop.spawn(coroutine) for coroutine in coroutines]

    def power_off(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        self._usb.plug(None)

    def launch(self, program: Program) -> None:
        self.programs.append(program)
        self._tasks.append(self._loop.spawn(program(self)))
