"""Steps one satellite through its power modes, and works out what each draws."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from statistics import fmean, pstdev

from flycube_bus import frames
from flycube_bus.serial_frames import OPEN
from flycube_payload.errors import InputError
from flycube_payload.link.bus_port import BusPort
from flycube_tools.power.readings import ROW_MS, Row
from flycube_tools.power.recorder import Recorder

#: Longer than a row takes to reach us.
_QUIET_S = 0.3
#: The longest that a duty-cycle limit may hold back one frame.
_FRAME_WAIT_S = 120.0
_LEAST_AIR_FRACTION = 0.05
_LEAST_COVERAGE = 0.95


@dataclass(frozen=True)
class Subject:
    """The satellite under test."""

    port: BusPort
    #: Its payload trains for as long as this is entered.
    training: Callable[[], AbstractAsyncContextManager[object]]
    may_transmit: bool = True
    #: An address that no node on the bench has.
    nobody: int = frames.BROADCAST - 1


@dataclass(frozen=True)
class Stint:
    """One mode, after its settling time. Times are the log's."""

    start_s: float
    end_s: float
    mean_mw: float
    spread_mw: float
    peak_mw: float
    air_fraction: float


async def transmit(subject: Subject, duration_s: float) -> None:
    """Full frames, one after another. Returns when the last has left the air."""
    port, loop = subject.port, asyncio.get_running_loop()
    ends_s = loop.time() + duration_s
    while loop.time() < ends_s:
        if trouble := port.trouble():
            raise InputError(f"The satellite cannot transmit. {trouble}")
        sent = port.send(subject.nobody, frames.CHUNK, bytes(frames.MAX_BODY), OPEN)
        try:
            await asyncio.wait_for(sent, _FRAME_WAIT_S)
        except TimeoutError:
            raise InputError("The satellite's radio takes frames, but sends none.") from None
    await asyncio.sleep(port.airtime_of_s(frames.MAX_BODY))


class Stepper:
    def __init__(
        self, subject: Subject, recorder: Recorder, settle_s: float, duration_s: float
    ) -> None:
        self._subject = subject
        self._recorder = recorder
        self._settle_s = settle_s
        self._duration_s = duration_s
        self._columns: list[int] = []
        self._rows: list[Row] = []
        recorder.listeners.append(self._rows.append)
        self.stints: dict[str, Stint] = {}

    @property
    def trace(self) -> list[tuple[float, float]]:
        """Time, and the chosen channels' sum."""
        return [(row.time_s, sum(row.cells[i].mw for i in self._columns)) for row in self._rows]

    async def run(self, channels: Sequence[str], announce: Callable[[str], None]) -> None:
        await self._recorder.wait(_QUIET_S)
        self._choose(channels)
        if self._subject.may_transmit and (trouble := self._subject.port.trouble()):
            raise InputError(f"The satellite cannot transmit. {trouble}")

        async def step(quiet: str, sending: str) -> None:
            for mode in (quiet, sending) if self._subject.may_transmit else (quiet,):
                announce(mode)
                self.stints[mode] = await self._measure(mode, mode == sending)

        await step("idle", "tx")
        async with self._subject.training():
            await step("training", "training-tx")

    def _choose(self, channels: Sequence[str]) -> None:
        names = list(self._recorder.totals)
        chosen = {name.lower() for name in channels}
        if not chosen <= set(names) or (not chosen and len(names) > 1):
            raise InputError(
                f"The logger's channels are {', '.join(names)}. Name each that feeds the "
                "satellite with --channel; they are added up."
            )
        self._columns = [i for i, name in enumerate(names) if name in (chosen or names)]

    async def _measure(self, mode: str, sends: bool) -> Stint:
        recorder, port = self._recorder, self._subject.port

        async def hold(duration_s: float) -> None:
            await (transmit(self._subject, duration_s) if sends else recorder.wait(duration_s))
            # The radio rests at both ends of a stint, so each frame is wholly in it or out of it.
            await recorder.wait(_QUIET_S)

        await hold(self._settle_s)
        start_s, airtime_s = recorder.duration_s, port.airtime_s
        await hold(self._duration_s)
        end_s, airtime_s = recorder.duration_s, port.airtime_s - airtime_s
        values = [mw for at_s, mw in self.trace if start_s < at_s <= end_s and not math.isnan(mw)]
        coverage = len(values) * ROW_MS / 1000 / (end_s - start_s)
        if coverage < _LEAST_COVERAGE:
            raise InputError(
                f"The logger gave readings for only {coverage:.0%} of {mode}. Check the sensors."
            )
        air_fraction = airtime_s / (end_s - start_s)
        return Stint(start_s, end_s, fmean(values), pstdev(values), max(values), air_fraction)


def draws_mw(stints: dict[str, Stint]) -> dict[str, float]:
    """Each mode by itself: sending has gaps between its frames, and a quiet mode has beacons."""
    draws = {}
    for quiet_mode, sending_mode in (("idle", "tx"), ("training", "training-tx")):
        quiet, sending = stints[quiet_mode], stints.get(sending_mode)
        draws[quiet_mode] = quiet.mean_mw
        if sending:
            more_air = sending.air_fraction - quiet.air_fraction
            if more_air < _LEAST_AIR_FRACTION:
                raise InputError(
                    f"The radio was on the air for only {sending.air_fraction:.1%} of "
                    f"{sending_mode}. Raise the board's duty_cycle_pct and rate cap."
                )
            radio_mw = (sending.mean_mw - quiet.mean_mw) / more_air
            draws[quiet_mode] -= radio_mw * quiet.air_fraction
            draws[sending_mode] = draws[quiet_mode] + radio_mw
    return draws
