"""Points an antenna through Hamlib's rotctld, which may be absent or go away at any time."""

import asyncio
from collections.abc import Callable

from flycube_ground.station.timetable import Timetable

#: Enough for a slow rotator to turn right round before the satellite rises.
LEAD_S = 120.0
_STEP_S = 1.0
_ANSWER_S = 5.0


class Rotator:
    def __init__(
        self,
        address: tuple[str, int],
        timetable: Timetable,
        utc_s: Callable[[], float],
        report: Callable[[str], None],
    ) -> None:
        self._address = address
        self._timetable = timetable
        self._utc_s = utc_s
        self._report = report
        self._trouble = ""
        self.state = "connecting"

    async def run(self) -> None:
        while True:
            try:
                await self._drive()
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                self._note_trouble("no answer from rotctld at {}:{}".format(*self._address))
            await asyncio.sleep(_STEP_S)

    def _note_trouble(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._report(f"Rotator: {trouble or 'working again'}.")
        self._trouble = trouble
        self.state = trouble or self.state

    async def _drive(self) -> None:
        async with asyncio.timeout(_ANSWER_S):
            reader, writer = await asyncio.open_connection(*self._address)

        async def ask(line: str) -> list[str]:
            """The leading + asks for an answer that always ends with its RPRT line."""
            writer.write(f"+{line}\n".encode())
            async with asyncio.timeout(_ANSWER_S):
                answer = await reader.readuntil(b"RPRT ") + await reader.readline()
            return answer.decode().splitlines()

        try:
            while True:
                doing, target = self._aim()
                answers = [await ask("p")]
                if target:
                    answers.append(await ask("P {:.1f} {:.1f}".format(*target)))
                if errors := [lines[-1] for lines in answers if lines[-1] != "RPRT 0"]:
                    self._note_trouble(f"rotctld refuses ({errors[0][:20]})")
                else:
                    azimuth, elevation = (float(x.rpartition(":")[2]) for x in answers[0][1:-1])
                    self.state = f"{doing}, at azimuth {azimuth:.0f}°, elevation {elevation:.0f}°"
                    self._note_trouble("")
                await asyncio.sleep(_STEP_S)
        finally:
            writer.close()

    def _aim(self) -> tuple[str, tuple[float, float] | None]:
        """What the rotator is doing, and the azimuth and elevation that it should have."""
        now_utc_s = self._utc_s()
        first = next(self._timetable.upcoming(now_utc_s), None)
        if not self._timetable.has_sky:
            return "idle without orbits", None
        if first is None or first.rise_utc_s > now_utc_s + LEAD_S:
            return "idle", None
        (look,) = self._timetable.looks(first.node_id, [max(now_utc_s, first.rise_utc_s)])
        doing = "tracking" if first.rise_utc_s <= now_utc_s else "waiting for"
        return f"{doing} satellite {first.node_id}", (look.azimuth_deg, max(look.elevation_deg, 0))
