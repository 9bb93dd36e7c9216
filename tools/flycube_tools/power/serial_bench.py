"""A logger on a serial port, and a satellite from a bench file, in real time."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import serial

from flycube_bus.frames import BROADCAST
from flycube_hil.bench_file import load_bench
from flycube_hil.harness.serial_rig import SerialRig
from flycube_hil.harness.session import Session
from flycube_hil.ssh import Remote
from flycube_payload.errors import InputError
from flycube_tools.doctor.ports import candidates, usb_boards
from flycube_tools.power.recorder import Recorder
from flycube_tools.power.stepping import Subject

Main = Callable[[], Coroutine[Any, Any, None]]
_PICO = (0x239A, 0x80F4)
_READ_S = 0.01
_STOP_S = 30


def open_logger(port: str | None) -> serial.Serial:
    if port is None:
        found = [name for ports in usb_boards(_PICO).values() for name in candidates(ports)[:1]]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} Picos with a data port are on USB. Name the logger's with --port, "
                "or ask for --emulated."
            )
        port = found[0]
    try:
        return serial.Serial(port, 115200, timeout=0, exclusive=True)
    except serial.SerialException as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        if isinstance(error.__context__, BlockingIOError):
            reason = "another program is using it"
        raise InputError(f"Cannot open the logger's port {port}: {reason}.") from None


async def while_logging(device: serial.Serial, recorder: Recorder, main: Main) -> None:
    async def carry() -> None:
        device.reset_input_buffer()
        while True:
            try:
                data = device.read(4096)
            except OSError:
                raise InputError(f"The logger on {device.port} has gone.") from None
            recorder.feed(data)
            await asyncio.sleep(_READ_S)

    try:
        async with asyncio.TaskGroup() as group:
            reader = group.create_task(carry())
            await main()
            reader.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class SerialBench:
    def __init__(self, stack: ExitStack, path: Path, node: int | None, port: str | None) -> None:
        bench = load_bench(path)
        if node is None and len(bench.nodes) == 1:
            (node,) = bench.nodes
        if node is None or node not in bench.nodes:
            ids = ", ".join(map(str, bench.nodes))
            raise InputError(f"Name the satellite that the logger measures with --node: {ids}.")
        self._place = bench.nodes[node]
        self._device = stack.enter_context(open_logger(port))
        self._rig = SerialRig(stack, path, only=node)
        if self._rig.strangers:
            raise InputError(f"Node {node} was flashed with another key than {bench.keys}.")
        # It refuses a board whose radio is not as the bench file says.
        Session(self._rig)
        bus = self._rig.endpoints[node].port
        bus.tap = None
        nobody = max(set(range(BROADCAST)) - set(bench.nodes))
        self.subject = Subject(bus, self._training, bench.may_transmit, nobody)

    def run(self, recorder: Recorder, main: Main) -> None:
        self._rig.run(while_logging(self._device, recorder, main))

    @asynccontextmanager
    async def _training(self) -> AsyncIterator[None]:
        """On the board's USB host, which is its Pi or else this computer."""
        from flycube_tools.power import training_load

        command = [sys.executable, "-m", training_load.__name__]
        if self._place.ssh:
            remote = Remote(self._place)
            command = remote.command_line(remote.python, *command[1:])
        pipe = subprocess.PIPE
        with TemporaryFile() as errors:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True
            )
            assert process.stdin and process.stdout

            def failure() -> InputError:
                errors.seek(0)
                last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                return InputError(f"Training stopped on node {self._place.id}'s payload. {last}")

            try:
                # A login script may print first.
                while training_load.READY.encode() not in (line := await process.stdout.readline()):
                    if not line:
                        raise failure()
                yield
                if process.returncode is not None:
                    raise failure()
            finally:
                process.stdin.close()
                try:
                    await asyncio.wait_for(process.wait(), _STOP_S)
                except TimeoutError:
                    process.kill()
