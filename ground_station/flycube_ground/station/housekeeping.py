"""What the station asks of every satellite unbidden: telemetry, the right time, new faults."""

from collections.abc import Callable

from flycube_bus.dictionary import MAX_FAULTS, UTC_S
from flycube_ground.station.catalogue import BUILT_IN
from flycube_ground.station.ledger import Ledger
from flycube_ground.station.recorder import Recorder
from flycube_ground.station.uplink import patience_s
from flycube_payload.link.commander import Result
from flycube_payload.link.endpoint import Endpoint

#: More than a frame takes at the slowest rate, so that a right clock is left alone.
CLOCK_TOLERANCE_S = 5.0


class Housekeeping:
    def __init__(
        self, endpoint: Endpoint, ledger: Ledger, recorder: Recorder, utc_s: Callable[[], float]
    ) -> None:
        self._endpoint = endpoint
        self._ledger = ledger
        self._recorder = recorder
        self._utc_s = utc_s

    async def visit(self, node_id: int) -> bool:
        """False if the satellite does not answer."""
        telemetry = await self._ask(node_id, "telemetry", None)
        if telemetry.outcome != "done":
            return False
        self._recorder.add_telemetry(node_id, telemetry.values)
        await self._correct_clock(node_id, telemetry.values["utc_s"])
        await self._fetch_faults(node_id, telemetry.values["faults"])
        return True

    async def _ask(self, node_id: int, name: str, argument: int | None) -> Result:
        args = () if argument is None else (argument,)
        timeout_s = 2 * patience_s(self._endpoint.port)
        return await self._endpoint.commander.command(node_id, BUILT_IN[name], args, 0, timeout_s)

    async def _correct_clock(self, node_id: int, board_utc_s: int | None) -> None:
        now_utc_s = self._utc_s()
        if board_utc_s is not None and abs(board_utc_s - now_utc_s) <= CLOCK_TOLERANCE_S:
            return
        if not UTC_S.low <= now_utc_s < UTC_S.high:
            return
        if (await self._ask(node_id, "set_time", round(now_utc_s))).outcome == "done":
            was = "unknown" if board_utc_s is None else f"{board_utc_s - now_utc_s:+.0f} s out"
            self._recorder.event(node_id, "clock", f"Set the clock, which was {was}.")

    async def _fetch_faults(self, node_id: int, count: int) -> None:
        """The log is newest first, and a repeat moves to its front with a higher count."""
        known = self._ledger.note(f"faults {node_id}", [])
        new = []
        for index in range(min(count, MAX_FAULTS)):
            result = await self._ask(node_id, "fault", index)
            if result.outcome != "done":
                # Keeping the newer entries would hide the older ones from the next visit.
                return
            if result.values in known:
                break
            if result.values not in new:
                new.append(result.values)
        for entry in reversed(new):
            text = entry["fault"] + (f": {entry['detail']}" if entry["detail"] else "")
            text += f" (boot {entry['resets']}, after {entry['uptime_s']} s"
            text += f", {entry['repeats'] + 1} times)" if entry["repeats"] else ")"
            self._recorder.event(node_id, "fault", text)
        if new:
            # After a reset the board's log goes back to what it last saved.
            self._ledger.set_note(f"faults {node_id}", (new + known)[: 8 * MAX_FAULTS])
