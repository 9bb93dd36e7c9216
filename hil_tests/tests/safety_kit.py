"""What the tests of the bus's safety features share."""

import asyncio
from importlib import resources

from flycube_bus import frames
from flycube_bus.fields import Command

HOUR_S, DAY_S = 3600, 86400
UTC_S = 1_800_000_000
ANTENNA = (resources.files("firmware_assets") / "examples" / "antenna_release.py").read_bytes()

MARK = Command(200, "mark", "")
#: An extension whose command leaves a line on the console, which outlasts resets and nvm.
MARKER = b"""
from flycube_bus.fields import Command
def install(bus):
    bus.add_command(Command(200, "mark", ""), lambda: print("mark"))
"""


def marks(bench, node_id=1):
    return bench.boards[node_id].console.count("mark")


def record(bench):
    """A list that gains (transmission, frame) for everything sent from now on."""
    recorded = []
    bench.air.tap = lambda transmission, frame: recorded.append((transmission, frame))
    return recorded


def of_kind(recorded, kind, sender=None):
    return [frame for _, frame in recorded if frame[2] == kind and sender in (None, frame[1])]


def starts_s(bench, sender, since_s=0):
    return [t.start_s for t in bench.transmissions if t.sender == sender and t.start_s >= since_s]


def sealed(key, to, sender, kind, body):
    frame = bytes((to, sender, kind)) + body
    return frame + key.mac(memoryview(frame))[: frames.TAG_SIZE]


async def hear(board, frame):
    """Put a frame straight into the radio's FIFO, as soon as it has room and listens."""
    radio = board.radio
    while radio.dio0 or radio.listening_since_s == float("inf"):
        await asyncio.sleep(0.02)
    radio.receive(frame, True, -60, 10)


def replay(bench, node_id, recorded_frames):
    for frame in recorded_frames:
        bench.loop.run(hear(bench.boards[node_id], frame))
        bench.loop.run_for(0.3)


def reboot(bench, node_id=1, reason=None):
    bench.boards[node_id].reset(reason)
    bench.loop.run_for(12 if reason else 4)


def cut_power_in_next_write(bench, node_id, after_s):
    """Start watching. The block is blank in a write's first half, and torn in its second."""
    board = bench.boards[node_id]

    async def cut(writes):
        while board.nvm.writes == writes:
            await asyncio.sleep(0.002)
        await asyncio.sleep(after_s)
        board.reset()

    bench.loop.spawn(cut(board.nvm.writes))
