"""Whether a load may start, so that the battery still stays above its floor through the dark."""

from collections.abc import Sequence
from typing import NamedTuple

from flycube_payload.errors import InputError
from flycube_payload.link.outbox import TURN_S
from flycube_payload.power import battery
from flycube_payload.power.profile import PowerProfile
from flycube_payload.power.sunlight import Sunlight
from flycube_payload.settings.power import PowerSettings

#: Acknowledgements and short messages are never held, so this much airtime is set aside.
_ANSWERING_DUTY = 0.03
#: A turn ends with the burst that is under way, and a poll.
_LONGEST_TURN_S = TURN_S + 15
#: A reading is rounded down, and taken to be this much too high.
_DOUBT_MV = battery.READING_STEP_MV
_STARTS_PER_ORBIT = 200


class Load(NamedTuple):
    """A draw on top of idle."""

    watts: float
    duration_s: float


class Forecast:
    def __init__(
        self,
        settings: PowerSettings,
        profile: PowerProfile,
        sunlight: Sunlight,
        beacon_duty: float,
        turn_s: float = _LONGEST_TURN_S,
    ) -> None:
        assert settings.generation_w
        draw_w = {mode: draw_mw / 1000 for mode, draw_mw in profile.draw_mw.items()}
        radio_w = max(draw_w["tx"] - draw_w["idle"], draw_w["training-tx"] - draw_w["training"], 0)
        self._settings = settings
        self._sunlight = sunlight
        self._rest_w = draw_w["idle"] + radio_w * (
            beacon_duty + _ANSWERING_DUTY * settings.planning
        )
        self._spare_w = settings.generation_w - self._rest_w
        self._full_wh = settings.battery_wh
        low_power = battery.charge_fraction(battery.LOW_POWER_MV + _DOUBT_MV)
        self._low_power_wh = low_power * self._full_wh
        self._floor_wh = max(settings.charge_floor, low_power) * self._full_wh
        self.computing_w = max(draw_w["training"] - draw_w["idle"], 0)
        self.turn = Load(radio_w, turn_s)
        self.step_s = sunlight.period_s / _STARTS_PER_ORBIT

    @property
    def recharge_s(self) -> float:
        """Long enough to fill an empty battery at rest, wherever in the orbit that starts."""
        return self._full_wh * 3600 / self._spare_w + self._sunlight.period_s

    def with_pauses_s(self, duration_s: float) -> float:
        """The longest that so much work can take, if it starts with an empty battery."""
        slowdown = max(1.0, (self.computing_w + self.turn.watts) / self._spare_w)
        return duration_s * slowdown + self.recharge_s

    def refuse_if_hopeless(self, now_s: float) -> None:
        settings = self._settings
        if self._spare_w <= 0:
            raise InputError(
                f"This mission cannot work. power.generation_w is {settings.generation_w:g} W, and "
                f"an idle satellite needs {self._rest_w:.3g} W, with its beacons and answers."
            )
        if settings.planning and not self.can_ever_start([self.turn], now_s):
            raise InputError(
                f"This mission cannot work. A battery of {self._full_wh:g} Wh has "
                f"{self._full_wh - self._floor_wh:.3g} Wh above its floor, too little to idle at "
                f"{self._rest_w:.3g} W through an eclipse and still use the radio. Raise "
                "power.battery_wh, or lower power.charge_floor."
            )

    def refuse_a_low_start(self) -> None:
        """No plan can shed the idle draw."""
        start = self._settings.start_charge
        least_wh, _ = self._follow((), start * self._full_wh, 0, self._sunlight.period_s)
        if self._settings.planning and least_wh < self._low_power_wh:
            raise InputError(
                f"This mission cannot work. From power.start_charge = {start:g}, idling alone "
                "takes the battery down to the bus's low-power voltage in the first orbit. Raise "
                "power.start_charge or power.battery_wh."
            )

    def charge_wh(self, battery_mv: float) -> float:
        return battery.charge_fraction(battery_mv - _DOUBT_MV) * self._full_wh

    def wait_s(
        self, loads: Sequence[Load], charge_wh: float, now_s: float, limit_s: float
    ) -> float:
        """How long to rest before the loads start together, or `limit_s` if that is less."""
        wait_s = 0.0
        while wait_s < limit_s:
            start_s = now_s + wait_s
            end_s = start_s + max(load.duration_s for load in loads) + self._sunlight.period_s
            if self._follow(loads, charge_wh, start_s, end_s)[0] >= self._floor_wh:
                return wait_s
            charge_wh = self._follow((), charge_wh, start_s, start_s + self.step_s)[1]
            wait_s += self.step_s
        return limit_s

    def can_ever_start(self, loads: Sequence[Load], now_s: float) -> bool:
        """Somewhere in an orbit, after resting for as long as it helps."""
        period_s = self._sunlight.period_s
        rested_wh = self._follow((), self._full_wh, now_s, now_s + period_s)[1]
        # Less what readings hide, or a load that only just fits would wait for ever.
        hidden_wh = self._full_wh - self.charge_wh(battery.voltage_mv(1) - 4 * _DOUBT_MV)
        padded = [*loads, Load(hidden_wh * 3600 / self.step_s, self.step_s)]
        return self.wait_s(padded, rested_wh, now_s + period_s, period_s) < period_s

    def _follow(
        self, loads: Sequence[Load], charge_wh: float, start_s: float, end_s: float
    ) -> tuple[float, float]:
        """The least charge and the last."""
        least_wh, time_s = charge_wh, start_s
        for edge_s in sorted({end_s, *(start_s + load.duration_s for load in loads)}):
            draw_w = self._rest_w + sum(w for w, lasts_s in loads if start_s + lasts_s >= edge_s)
            for until_s, sun_w in self._sunlight.stretches(time_s, edge_s):
                net_w, duration_s = sun_w - draw_w, until_s - time_s
                charge_wh = battery.charge_after_wh(charge_wh, net_w, duration_s, self._full_wh)
                least_wh, time_s = min(least_wh, charge_wh), until_s
        return least_wh, charge_wh
