"""SIGKILL at random moments, while the boards keep running behind a pseudo-terminal."""

import asyncio
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random

from station_kit import MARKER, marks_on

from flycube_bus import frames
from flycube_ground.archive import Archive
from flycube_ground.keys import new_key
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_hil.terminals import RealTimeLoop, Terminal
from flycube_payload.link.keys import read_key

KILLS = 8
#: Only ends a hang. A command may be repeated for a minute before the next one goes.
HUNG_AFTER_S = 600
PROGRAM = Path(__file__).with_name("station_to_kill.py")


class Finished(Exception):
    pass


async def until(process, condition):
    while process.poll() is None and not condition():
        await asyncio.sleep(0.005)


def test_kills_lose_no_command_or_frame_and_run_none_twice(tmp_path):
    key = read_key(new_key(tmp_path / "keys").parent)
    random, loop, log = Random(6), RealTimeLoop(), tmp_path / "said.txt"
    link, flown = LinkSettings(loss=0.1), []

    def said(word):
        *lines, _unfinished = log.read_text().split("\n")
        return [line.split()[1] for line in lines if line.startswith(word)]

    async def run_station(port, first_serial):
        with log.open("a") as output:
            arguments = [sys.executable, PROGRAM, port, tmp_path, str(first_serial)]
            process = subprocess.Popen(arguments, stdout=output)
        try:
            async with asyncio.timeout(HUNG_AFTER_S):
                # Its own first command, since frames of the last life may still be flying.
                await until(process, lambda: first_serial and str(first_serial) in said("queued"))
                before = len(flown)
                await until(process, lambda: len(flown) > before + 1)
            # This picks the moment of the kill. Any moment will do.
            await asyncio.sleep(random.uniform(0, 0.4))
        finally:
            process.kill()
        assert process.wait() == (-signal.SIGKILL if first_serial else 0)

    async def operate(port):
        for life in range(1, KILLS + 1):
            await run_station(port, 1000 * life)
        await run_station(port, 0)
        raise Finished

    options = {"key": key, "extension": MARKER, "loop": loop, "with_hosts": False}
    with Constellation([1], [0], link, **options) as bench:
        bench.air.tap = lambda _, frame: frame[2] == frames.COMMAND and flown.append(frame)
        with closing(Terminal(bench.boards[0].usb)) as terminal, suppress(Finished):
            loop.spawn(operate(terminal.path))
            loop.serve([terminal])
        runs = Counter(map(str, marks_on(bench.boards[1])))

    assert len(said("queued")) >= KILLS and set(runs.values()) == {1}
    assert set(said("queued")) <= set(said("done") + said("unknown"))
    assert set(said("done")) <= set(runs) <= set(said("done") + said("unknown"))
    with closing(Archive(tmp_path / "archive.sqlite", emulated=True)) as archive:
        exported = "".join(archive.export_csv("frames", None, 0, 2**32))
    assert all(frame in exported for frame in said("frame") + [frame.hex() for frame in flown])
