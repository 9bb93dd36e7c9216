"""Commands that spoil the link on purpose. Only a board flashed with bench=yes loads this.

It reaches into the modem from outside, so that a flight board pays no heap or time for it.
"""

import json
import random

from flycube_bus import frames
from flycube_bus.access import pauses_long
from flycube_bus.dictionary import NO_YES
from flycube_bus.fields import Command, Field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: Every condition ends this long after the last was set, so a dead test leaves a sound board.
LAPSE_MS = 60000
_CHECK_MS = 1000
_NEVER_MS = 65534

COMMANDS = (
    Command(
        32, "bench_info", "Read what CircuitPython says of the board.",
        reply=(Field("core", "100s"), Field("uid", "32s")),
    ),
    Command(
        33, "bench_set", "Lose frames and pace the radio. 0 means as flashed.",
        args=(
            Field("loss_pct", high=100), Field("rate_cap_bytes_per_s", "H"),
            Field("gap_ms", "H", 0, 1000),
        ),
    ),
    Command(
        34, "bench_link", "Hear a peer, or drop its frames.",
        args=(Field("peer"), Field("open", choices=NO_YES)),
    ),
    Command(
        35, "bench_count", "Count full chunks heard since the last call, and their least period.",
        reply=(Field("chunks", "H"), Field("period_ms", "H")),
    ),
    Command(
        36, "bench_setting", "Read a flashed setting, as JSON.",
        args=(Field("name", "24s"),), reply=(Field("value", "64s"),),
    ),
)  # fmt: skip


class Bench:
    def __init__(self, bus: "Any") -> None:
        self._bus = bus
        self._receive = bus.modem.receive
        self._closed: set[int] = set()
        self._loss_pct = 0
        self._lapses_ms: int | None = None
        self._chunks = 0
        self._chunk_ms = 0
        self._period_ms = _NEVER_MS
        bus.modem.receive = self._sift
        for command in COMMANDS:
            bus._dispatcher.add(command, getattr(self, command.name))
        bus.add_task(_CHECK_MS, self._check)

    def bench_info(self) -> "list[Any]":
        core = uid = ""
        try:
            with open("boot_out.txt") as file:
                lines = file.read().split("\n")
            core = lines[0].strip()
            uid = "".join([line[4:].strip() for line in lines if line.startswith("UID:")])
        except OSError:
            pass
        return [core, uid]

    def bench_setting(self, name: str) -> "list[str]":
        return [json.dumps(self._bus.settings.get(name))]

    def bench_set(self, loss_pct: int, cap_bytes_per_s: int, gap_ms: int) -> None:
        settings, modem = self._bus.settings, self._bus.modem
        self._loss_pct = loss_pct
        # A test may tighten the flashed cap, but never lift it.
        caps = [cap for cap in (cap_bytes_per_s, settings["rate_cap_bytes_per_s"]) if cap]
        cap = modem._allowance._rate_cap_bytes_per_s = min(caps) if caps else 0
        modem._allowance._paced_ms = min(modem._allowance._paced_ms, self._bus.clock.ms + 1000)
        modem.gap_ms = modem._access._gap_ms = gap_ms or settings["gap_ms"]
        modem._access.set_rate(modem.tuning.rate)
        modem.pauses_long = pauses_long(settings["duty_cycle_pct"], cap, modem.gap_ms)
        modem.changed = True
        self._lapses_ms = self._bus.clock.ms + LAPSE_MS

    def bench_link(self, peer: int, is_open: str) -> None:
        if is_open == "yes":
            self._closed.discard(peer)
        else:
            self._closed.add(peer)
        self._lapses_ms = self._bus.clock.ms + LAPSE_MS

    def bench_count(self) -> "list[Any]":
        counts = [self._chunks, self._period_ms if self._chunks > 1 else None]
        self._chunks = 0
        self._period_ms = _NEVER_MS
        return counts

    def _check(self) -> None:
        if self._lapses_ms is not None and self._bus.clock.ms >= self._lapses_ms:
            self.bench_set(0, 0, 0)
            self._closed.clear()
            self._lapses_ms = None

    def _sift(self) -> "Any":
        frame = self._receive()
        if frame is None or frame[1] in self._closed:
            return None
        if self._loss_pct and random.randrange(100) < self._loss_pct:
            return None
        if frame[2] == frames.CHUNK and len(frame) == frames.MAX_SIZE:
            now_ms = self._bus.clock.ms
            if self._chunks:
                self._period_ms = min(self._period_ms, now_ms - self._chunk_ms)
            self._chunks += 1
            self._chunk_ms = now_ms
        return frame
