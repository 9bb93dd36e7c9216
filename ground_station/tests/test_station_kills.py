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
PROGRAM = Path(__file__).with_name("station_to_kill.py")


class Finished(Exception):
    pass


def test_kills_lose_no_command_or_frame_and_run_none_twice(tmp_path):
    key = read_key(new_key(tmp_path / "keys").parent)
    random, loop, log = Random(6), RealTimeLoop(), tmp_path / "said.txt"
    link, flown = LinkSettings(loss=0.1), []

    def said(word):
        lines = log.read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(word)]

    async def run_station(port, first_serial):
        with log.open("a") as output:
            arguments = [sys.executable, PROGRAM, port, tmp_path, str(first_serial)]
            process = subprocess.Popen(arguments, stdout=output)
        try:
            before = len(flown)
            async with asyncio.timeout(60):
                while process.poll() is None and not (first_serial and len(flown) > before + 1):
                    await asyncio.sleep(0.005)
            await asyncio.sleep(random.uniform(0, 0.4))
        finally:
            process.kill()
        assert process.wait() == (-signal.SIGKILL if first_serial else 0)
        await asyncio.sleep(0.1)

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
