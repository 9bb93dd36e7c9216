"""Holds computing and bulk transfers back until the battery can afford them."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from flycube_bus import dictionary
from flycube_payload.errors import InputError
from flycube_payload.link.endpoint import Endpoint
from flycube_payload.power.forecast import Forecast, Load

#: Gives `battery_mv`, or None for a board that runs without a battery.
Gauge = Callable[[], Awaitable[int | None]]

_TELEMETRY = next(command for command in dictionary.COMMANDS if command.name == "telemetry")
#: A pause is planned again from a new reading this often.
_LONGEST_REST_S = 300.0
_RECHARGES_TO_GIVE_UP = 3
#: Shorter jobs say little about the computer's speed.
_TIMED_JOB_S = 1.0


async def read_battery_mv(link: Endpoint) -> int | None:
    """A bus that is silent or in low power has nothing to spare, and reads as flat."""
    await link.port.ready()
    result = await link.commander.command(link.node_id, _TELEMETRY)
    if result.outcome != "done" or result.values["mode"] == "low_power":
        return 0
    battery_mv: int | None = result.values["battery_mv"]
    return battery_mv


class Planner:
    """It keeps no account of charge, so neither a reboot nor a wrong profile can make one drift."""

    def __init__(self, forecast: Forecast, gauge: Gauge, now_s: Callable[[], float]) -> None:
        self._forecast = forecast
        self._gauge = gauge
        self._now_s = now_s
        self._job_ends_s = self._paused_until_s = -math.inf
        self._paused_s = 0.0
        #: How much longer than expected the last long job took.
        self._slowness = 1.0

    @property
    def paused_s(self) -> float:
        """For how long a job, a transfer or both have been held."""
        return self._paused_s - max(0.0, self._paused_until_s - self._now_s())

    @asynccontextmanager
    async def computing(self, activity: str, expected_s: float) -> AsyncIterator[None]:
        """Enter once a job can run to its end. One job at a time."""
        forecast, duration_s = self._forecast, expected_s * self._slowness
        # A turn of the radio stays in hand, so that training cannot starve the link.
        loads = [Load(forecast.computing_w, duration_s), forecast.turn]
        waited_s = 0.0
        while wait_s := await self._wait_s(loads):
            if not waited_s and not forecast.can_ever_start(loads, self._now_s()):
                raise InputError(
                    f"A job ({activity}) of {duration_s:,.0f} s needs more than the battery holds "
                    "above its floor. Raise power.battery_wh, or make jobs shorter, as a lower "
                    "training.checkpoint_steps does."
                )
            if waited_s > _RECHARGES_TO_GIVE_UP * forecast.recharge_s:
                raise InputError(
                    f"The battery has not recharged in {waited_s / 3600:.1f} h of rest. Check the "
                    "panels, and the figures under [power]."
                )
            await asyncio.sleep(wait_s)
            waited_s += wait_s
        start_s = self._now_s()
        self._job_ends_s = start_s + duration_s
        try:
            yield
            if expected_s >= _TIMED_JOB_S:
                self._slowness = max(1.0, (self._now_s() - start_s) / expected_s)
        finally:
            self._job_ends_s = -math.inf

    async def transfer_wait_s(self) -> float:
        """Zero if the radio may take a turn now. Otherwise, when to ask again."""
        job = Load(self._forecast.computing_w, max(0.0, self._job_ends_s - self._now_s()))
        return await self._wait_s([job, self._forecast.turn])

    async def _wait_s(self, loads: list[Load]) -> float:
        battery_mv = await self._gauge()
        if battery_mv is None:
            return 0.0
        now_s, charge_wh = self._now_s(), self._forecast.charge_wh(battery_mv)
        wait_s = self._forecast.wait_s(loads, charge_wh, now_s, _LONGEST_REST_S)
        counted_s = max(now_s, self._paused_until_s)
        self._paused_until_s = max(counted_s, now_s + wait_s)
        self._paused_s += self._paused_until_s - counted_s
        return wait_s
