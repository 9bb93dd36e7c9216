"""Keeps the modem tuned to a passing satellite."""

import asyncio
from collections.abc import Callable

from flycube_ground.station.catalogue import BUILT_IN
from flycube_ground.station.timetable import Timetable
from flycube_payload.link.endpoint import Endpoint

_DOPPLER = BUILT_IN["doppler"]
#: Overhead at 437 MHz the shift changes by about 150 Hz a second.
_STEP_S = 4.0
_IDLE_S = 20.0
_USB_ANSWER_S = 2.0


class Doppler:
    """Of passes that overlap, it follows the one that rose first, as the rotator does."""

    def __init__(
        self, endpoint: Endpoint, timetable: Timetable, utc_s: Callable[[], float]
    ) -> None:
        self._endpoint = endpoint
        self._timetable = timetable
        self._utc_s = utc_s
        #: What the modem has acknowledged, or None while nothing is corrected.
        self.shift_hz: int | None = None

    async def run(self) -> None:
        while first := next(self._timetable.upcoming(self._utc_s()), None):
            # A step early, so that the first frame of the pass is corrected too.
            wait_s = first.rise_utc_s - _STEP_S - self._utc_s()
            if wait_s > 0:
                await self._stop()
                await asyncio.sleep(min(wait_s + _STEP_S / 2, _IDLE_S))
                continue
            (look,) = self._timetable.looks(first.node_id, [self._utc_s() + _STEP_S / 2])
            limit_hz = _DOPPLER.args[0].high
            shift_hz = max(-limit_hz, min(round(look.doppler_hz), limit_hz))
            self.shift_hz = shift_hz if await self._tell_modem(shift_hz) else None
            await asyncio.sleep(_STEP_S)
        await self._stop()

    async def _stop(self) -> None:
        if self.shift_hz is not None:
            self.shift_hz = None
            await self._tell_modem(0)

    async def _tell_modem(self, shift_hz: int) -> bool:
        endpoint = self._endpoint
        if not endpoint.port.connected:
            return False
        result = await endpoint.commander.command(
            endpoint.node_id, _DOPPLER, [shift_hz], timeout_s=_USB_ANSWER_S
        )
        return result.outcome == "done"
