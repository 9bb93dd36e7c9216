"""Turns the logger's bytes into rows on one time grid. It does no I/O.

Each INA260 keeps its own time, so their conversions do not line up. A row takes from each
conversion the part that it overlaps, which keeps every channel's energy.
"""

import math
import re
import struct
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from flycube_bus import serial_frames
from flycube_bus.power_logger import wire
from flycube_payload.errors import InputError

ROW_MS = 40
#: By this long after a row's end, every working sensor has reported it.
_HOLD_MS = 100
_HEAD = struct.Struct(wire.READING_HEAD)


class Cell(NamedTuple):
    v: float
    ma: float
    mw: float


class Row(NamedTuple):
    sequence: int
    cells: list[Cell]

    @property
    def time_s(self) -> float:
        """The end of the interval."""
        return (self.sequence + 1) * ROW_MS / 1000


@dataclass
class _Channel:
    name: str
    sequence: int
    ended_ms: int
    failed: bool
    conversions: deque[tuple[int, int, Cell]] = field(default_factory=deque)

    def mean(self, start_ms: int) -> Cell:
        while self.conversions and self.conversions[0][1] <= start_ms:
            self.conversions.popleft()
        parts = [
            (overlap_ms, cell)
            for from_ms, to_ms, cell in self.conversions
            if (overlap_ms := min(to_ms, start_ms + ROW_MS) - max(from_ms, start_ms)) > 0
        ]
        if sum(ms for ms, _ in parts) < ROW_MS:
            return Cell(math.nan, math.nan, math.nan)
        return Cell(*(sum(ms * cell[i] for ms, cell in parts) / ROW_MS for i in range(3)))


class Readings:
    def __init__(self) -> None:
        self._parser = serial_frames.Parser()
        self._channels: dict[int, _Channel] = {}
        self._origin_ms = self._latest_ms = self._next_row = 0
        #: Empty until every channel has been heard.
        self.names: list[str] = []
        self.emulated = False

    def feed(self, data: bytes) -> list[Row]:
        while data:
            space = self._parser.space()
            count = min(len(space), len(data))
            space[:count], data = data[:count], data[count:]
            # The stream never pauses, so a cut message is found out by its CRC and not by time.
            self._parser.filled(count, 0)
            while (body := self._parser.take(0)) is not None:
                if self._parser.kind == wire.READING and len(body):
                    self._take(bytes(body))
        return self._rows() if self.names else []

    def _take(self, body: bytes) -> None:
        name = body[_HEAD.size :].decode(errors="replace")
        if body[0] != wire.VERSION or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            raise InputError(
                f"The logger speaks format {body[0]}, and this is not what format {wire.VERSION} "
                "sends. Flash it with this release."
            )
        _, flags, count, index, sequence, ended_ms, current, voltage = _HEAD.unpack_from(body)
        failed = bool(flags & wire.FAILED)
        self.emulated |= bool(flags & wire.EMULATED)
        channel = self._channels.setdefault(index, _Channel(name, sequence, ended_ms, failed))
        if ended_ms < channel.ended_ms:
            raise InputError("The logger's clock started again, so the recording ends here.")
        if not failed and sequence == (channel.sequence + 1) & wire.SEQUENCE_MASK:
            volts, ma = voltage * wire.V_PER_STEP, current * wire.MA_PER_STEP
            channel.conversions.append((channel.ended_ms, ended_ms, Cell(volts, ma, volts * ma)))
        channel.sequence, channel.ended_ms, channel.failed = sequence, ended_ms, failed
        self._latest_ms = max(self._latest_ms, ended_ms)
        if not self.names and len(self._channels) == count:
            self._channels = dict(sorted(self._channels.items()))
            self.names = [one.name for one in self._channels.values()]
            self._origin_ms = self._latest_ms

    def _rows(self) -> list[Row]:
        rows, channels = [], self._channels.values()
        ready = (self._latest_ms - _HOLD_MS - self._origin_ms) // ROW_MS
        for number in range(self._next_row, ready):
            cells = [channel.mean(self._origin_ms + number * ROW_MS) for channel in channels]
            is_lost = all(math.isnan(cell.mw) for cell in cells)
            if not is_lost or all(channel.failed for channel in channels):
                rows.append(Row(number, cells))
        self._next_row = max(self._next_row, ready)
        return rows
