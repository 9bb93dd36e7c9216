"""Works each satellite's passes with nobody watching."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from flycube_ground.archive import Archive
from flycube_ground.station.housekeeping import Housekeeping
from flycube_ground.station.timetable import Pass, Timetable
from flycube_ground.station.uplink import Uplink
from flycube_ground.stored_telemetry import StoredTelemetry
from flycube_payload.link.bus_port import BusPort
from flycube_payload.store import StoreFull

PASS_HOUSEKEEPING_S = 30.0
BENCH_HOUSEKEEPING_S = 180.0
NO_PASS_LEFT = "The contact plan has no pass left. Restart with a newer plan or newer elements."
_FIRST_RETRY_S = 5.0
#: The loop's clock misses a laptop's sleep and steps of UTC, so no wait is longer than this.
_LOOK_AT_CLOCK_S = 20.0
#: Unix times are coarser than this, so a shorter wait might never reach its end.
_LEAST_WAIT_S = 0.001


class Passes:
    def __init__(
        self,
        port: BusPort,
        archive: Archive,
        timetable: Timetable,
        uplink: Uplink,
        housekeeping: Housekeeping,
        stored_telemetry: StoredTelemetry,
        utc_s: Callable[[], float],
    ) -> None:
        self._port = port
        self._archive = archive
        self._timetable = timetable
        self._uplink = uplink
        self._housekeeping = housekeeping
        self._stored_telemetry = stored_telemetry
        self._utc_s = utc_s
        self._queued: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def notice_command(self, node_id: int) -> None:
        self._queued[node_id].set()

    async def attend(self, node_id: int) -> None:
        while coming := self._timetable.next_of(node_id, self._utc_s()):
            await self._sleep_until(coming.rise_utc_s)
            if self._utc_s() >= coming.set_utc_s:
                continue
            pass_id = self._archive.begin_pass(node_id, self._utc_s())
            try:
                async with asyncio.TaskGroup() as group:
                    work = group.create_task(self._work(coming))
                    await self._sleep_until(coming.set_utc_s)
                    work.cancel()
            except asyncio.CancelledError:
                # Not `finally`, which would also run when a dead loop's tasks are collected.
                self._archive.end_pass(pass_id, self._utc_s())
                raise
            self._archive.end_pass(pass_id, self._utc_s())
        self._archive.add_event(self._utc_s(), node_id, "plan", NO_PASS_LEFT)

    async def _sleep_until(self, utc_s: float) -> None:
        while (left_s := utc_s - self._utc_s()) > 0:
            await asyncio.sleep(min(max(left_s, _LEAST_WAIT_S), _LOOK_AT_CLOCK_S))

    async def _work(self, current: Pass) -> None:
        node_id, on_bench = current.node_id, current.set_utc_s == math.inf
        period_s = BENCH_HOUSEKEEPING_S if on_bench else PASS_HOUSEKEEPING_S
        loop, queued = asyncio.get_running_loop(), self._queued[node_id]
        visit_due_s, retry_s, wants_stored = loop.time(), _FIRST_RETRY_S, True
        while True:
            await self._port.ready(to_relay=True)
            queued.clear()
            answers = await self._uplink.drain(node_id)
            if answers and loop.time() >= visit_due_s:
                answers = await self._housekeeping.visit(node_id)
                if answers:
                    visit_due_s = loop.time() + period_s
                    if wants_stored:
                        with suppress(StoreFull):
                            self._stored_telemetry.request(node_id)
                    wants_stored = on_bench
            if self._port.trouble():
                continue
            # A satellite that does not answer must leave the channel to the others.
            wait_s = visit_due_s - loop.time() if answers else retry_s
            retry_s = _FIRST_RETRY_S if answers else min(2 * retry_s, period_s)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(wait_s, _LEAST_WAIT_S)):
                    await queued.wait()
