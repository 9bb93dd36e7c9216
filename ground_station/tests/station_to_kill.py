"""A station on a serial port that queues marks until it is killed, and prints what is safe.

With a first serial of 0 it only finishes the queue, and prints each mark's state.
"""

import asyncio
import os
import sys
import time
from itertools import count
from pathlib import Path

from flycube_ground import views
from flycube_ground.archive import Archive
from flycube_ground.station import Station
from flycube_hil.campaign import marker
from flycube_payload.link.serial_port import open_link
from flycube_payload.store import Store


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


class SpeakingArchive(Archive):
    def add_many(self, frames, samples):
        super().add_many(frames, samples)
        for _, _, frame, _ in frames:
            say("frame", frame.hex())


async def work(port, folder, first_serial):
    archive = SpeakingArchive(folder / "archive.sqlite", emulated=True)
    async with open_link(port, folder / "keys", None) as link:
        station = Station(
            link, Store(), archive, folder, [1], None, time.time, None, marker.COMMANDS
        )
        link.add_service(station.run())
        for serial in count(first_serial) if first_serial else ():
            while any(record.state in ("queued", "sent") for record in station.commands(3)[2:]):
                await asyncio.sleep(0.01)
            station.queue_command(
                views.CommandRequest(node_id=1, name="mark", args={"serial": serial})
            )
            say("queued", serial)
        while any(record.state in ("queued", "sent") for record in station.commands(3)):
            await asyncio.sleep(0.01)
        for record in station.commands(10_000):
            say(record.state, record.args["serial"])


if __name__ == "__main__":
    asyncio.run(work(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
