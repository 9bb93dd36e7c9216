"""The real pyserial path, on a port whose name vanishes and comes back as another device."""

import asyncio
import time
from random import Random

import pytest
from bench_kit import BY_NAME

from flycube_ground.keys import new_key
from flycube_hil.constellation import Constellation
from flycube_payload.link.keys import read_key
from flycube_payload.link.serial_port import open_link
from flycube_payload.store import Store

terminals = pytest.importorskip("flycube_hil.terminals", reason="needs pseudo-terminals")

STEP_S = 0.005


class Socket:
    """A board's port under a lasting name, like those in /dev/serial/by-id."""

    def __init__(self, board, name):
        self._board, self._name, self.terminal = board, name, None

    def appear(self):
        self.terminal = terminals.Terminal(self._board.usb)
        self._name.symlink_to(self.terminal.path)

    def vanish(self):
        self._name.unlink()
        self._board.usb.plug(None)
        self.terminal.close()
        self.terminal = None


def test_a_transfer_outlasts_reenumeration_and_a_jumping_wall_clock(tmp_path, monkeypatch):
    new_key(tmp_path)
    random, store, data = Random(0), Store(), Random(1).randbytes(5000)
    monkeypatch.setattr(time, "time", lambda: random.uniform(0, 4e9))
    bench = Constellation([1, 2], key=read_key(tmp_path))
    bench.hosts.pop(1).store.close()
    socket = Socket(bench.boards[1], tmp_path / "port")

    async def until(condition):
        while not condition():
            await asyncio.sleep(STEP_S)

    async def run_boards():
        loop = asyncio.get_running_loop()
        while True:
            if socket.terminal:
                socket.terminal.serve()
            # The virtual loop takes the thread's one running-loop slot for a moment.
            bench.loop.run_for(STEP_S)
            asyncio._set_running_loop(loop)
            await asyncio.sleep(STEP_S)

    async def fly():
        boards = asyncio.create_task(run_boards())
        async with asyncio.timeout(120), open_link(str(tmp_path / "port"), tmp_path, store) as link:
            store.post([2], "object", data)
            await until(lambda: bench.bytes_on_air > 1000)
            socket.vanish()
            await until(lambda: not link.port.is_attached)
            assert store.undelivered("object") and "does not answer" in link.port.trouble()
            await asyncio.sleep(0.7)  # Long enough for a try at the missing name.
            socket.appear()
            await until(lambda: not store.undelivered("object"))
            assert (await link.commander.command(1, BY_NAME["ping"])).outcome == "done"
        boards.cancel()

    with bench:
        socket.appear()
        try:
            asyncio.run(fly())
        finally:
            if socket.terminal:
                socket.vanish()
        assert bench.stores[2].incoming_data(1, "object") == data
