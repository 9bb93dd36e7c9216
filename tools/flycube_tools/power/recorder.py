"""Writes the logger's rows to a log as they come, and keeps each channel's totals."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from flycube_payload.errors import InputError
from flycube_tools.power import log_format
from flycube_tools.power.readings import ROW_MS, Cell, Readings, Row

EMULATED_NOTE = "These figures come from the emulator. They are not measurements."
SILENT_S = 5.0


@dataclass
class Totals:
    latest: Cell | None = None
    rows: int = 0
    sum_mw: float = 0.0
    peak_mw: float = -math.inf

    def add(self, cell: Cell) -> None:
        self.latest = None if math.isnan(cell.mw) else cell
        if self.latest:
            self.rows += 1
            self.sum_mw += cell.mw
            self.peak_mw = max(self.peak_mw, cell.mw)

    @property
    def energy_wh(self) -> float:
        return self.sum_mw * ROW_MS / 3.6e9


class Recorder:
    """The file is made at the first row, so a wrong port leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        if path.exists():
            raise InputError(f"{path} exists already. Delete it, or choose another name.")
        self.path = path
        self._file: TextIO | None = None
        self._readings = Readings()
        self.totals: dict[str, Totals] = {}
        self.rows = 0
        self.duration_s = 0.0
        self.listeners: list[Callable[[Row], None]] = []

    @property
    def fidelity(self) -> str:
        return "emulated" if self._readings.emulated else "hardware"

    @property
    def lost_rows(self) -> int:
        return round(self.duration_s * 1000 / ROW_MS) - self.rows

    def feed(self, data: bytes) -> None:
        for row in self._readings.feed(data):
            self._file = self._file or self._begin()
            cells = ",".join(f"{v:.4f},{ma:.2f},{mw:.2f}" for v, ma, mw in row.cells)
            self._file.write(f"{row.time_s:.3f},{row.sequence},{cells}\n")
            self.rows += 1
            self.duration_s = row.time_s
            for totals, cell in zip(self.totals.values(), row.cells, strict=True):
                totals.add(cell)
            for listener in self.listeners:
                listener(row)

    def _begin(self) -> TextIO:
        self.totals = {name: Totals() for name in self._readings.names}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        file = self.path.open("x", buffering=1, encoding="utf-8", newline="")
        file.write(log_format.header(self.totals, self.fidelity))
        return file

    async def wait(self, duration_s: float) -> None:
        """By the logger's clock. Fails if the logger falls silent."""
        until_s, loop = self.duration_s + duration_s, asyncio.get_running_loop()
        rows, heard_s = self.rows, loop.time()
        while self.duration_s < until_s:
            await asyncio.sleep(ROW_MS / 1000)
            if self.rows > rows:
                rows, heard_s = self.rows, loop.time()
            elif loop.time() - heard_s > SILENT_S:
                raise InputError(
                    "The power logger has stopped sending."
                    if self.rows
                    else "No power logger sends on that port. A Pico has two and this must be the "
                    "second; it appears once the Pico has been flashed and plugged in again."
                )

    def summary(self) -> dict[str, Any]:
        channels = {
            name: {"mean_mw": t.sum_mw / t.rows, "peak_mw": t.peak_mw, "energy_wh": t.energy_wh}
            if t.rows
            else None
            for name, t in self.totals.items()
        }
        return {
            "fidelity": self.fidelity,
            "log": str(self.path),
            "duration_s": self.duration_s,
            "lost_rows": self.lost_rows,
            "channels": channels,
            "notes": [EMULATED_NOTE] if self.fidelity == "emulated" else [],
        }

    def close(self) -> None:
        if self._file:
            self._file.close()
