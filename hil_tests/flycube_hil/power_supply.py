"""Gives a network's satellites batteries, which their work drains and which can cut them off."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from flycube_bus.dictionary import HYSTERESIS_MV
from flycube_hil.battery import Battery, BatteryHistory
from flycube_hil.flight import Flight, Network
from flycube_payload.compute import ChargedComputer, ComputeProfile, Result, Work
from flycube_payload.power.battery import LOW_POWER_MV, charge_fraction, voltage_mv
from flycube_payload.power.forecast import Forecast
from flycube_payload.power.planner import Planner
from flycube_payload.power.profile import PowerProfile
from flycube_payload.power.sunlight import Sunlight
from flycube_payload.settings.power import PowerSettings

#: A satellite that has browned out starts again with this much. An assumption.
RESTART_CHARGE = 0.15
_LOW_CHARGE = charge_fraction(LOW_POWER_MV)
_RECOVERED_CHARGE = charge_fraction(LOW_POWER_MV + HYSTERESIS_MV)
_SHORTEST_WATCH_S, _LONGEST_WATCH_S = 1.0, 600.0


@dataclass(frozen=True, kw_only=True)
class _DrainingComputer(ChargedComputer):
    set_busy: Callable[[bool], None]

    async def run(self, work: Work, job: Callable[[], Result]) -> Result:
        self.set_busy(True)
        try:
            return await super().run(work, job)
        finally:
            self.set_busy(False)


class PowerSupply:
    def __init__(
        self,
        network: Network,
        settings: PowerSettings,
        profile: PowerProfile,
        speed: ComputeProfile,
        skies: Mapping[int, tuple[Sunlight, Forecast]],
    ) -> None:
        self._network = network
        self._seen_frames = len(network.transmissions)
        self._low: set[int] = set()
        #: The least time in which a battery can drain, or fill.
        self._drain_s = settings.battery_wh * 3600 / (max(profile.draw_mw.values()) / 1000)
        self._fill_s = settings.battery_wh * 3600 / (10 * (settings.generation_w or 1))
        self._batteries: dict[int, Battery] = {}
        self.computers: dict[int, ChargedComputer] = {}
        self.planners: dict[int, Planner] = {}
        for node_id, (sunlight, forecast) in skies.items():
            battery = Battery(settings.battery_wh, settings.start_charge, profile, sunlight)
            self._batteries[node_id] = battery
            set_busy = partial(self._set_busy, node_id)
            self.computers[node_id] = _DrainingComputer(speed, set_busy=set_busy)
            gauge = network.fit_battery(node_id, partial(self._voltage_mv, node_id))
            if settings.planning:
                self.planners[node_id] = planner = Planner(forecast, gauge, self._now_s)
                network.hold_transfers(node_id, planner.transfer_wait_s)

    def watch(self, flight: Flight[Result], note: Callable[[int, str], None]) -> None:
        """From now on, an empty battery stops its satellite's part in the flight."""

        def look(node_id: int) -> None:
            battery = self._battery(node_id)
            if battery.is_on and battery.charge * self._drain_s < _SHORTEST_WATCH_S:
                battery.is_on = False
                battery.history.brownouts += 1
                flight.cut_power(node_id)
                note(node_id, "Brown-out: the battery is empty. Board and Pi are off.")
            elif not battery.is_on and battery.charge >= RESTART_CHARGE:
                battery.is_on = True
                flight.restore_power(node_id)
                note(node_id, "The sun has recharged the battery. Work resumes.")
            if battery.charge < _LOW_CHARGE or not battery.is_on:
                self._low.add(node_id)
            elif battery.charge >= _RECOVERED_CHARGE:
                self._low.discard(node_id)
            self._network.set_low_power(node_id, node_id in self._low)
            self._network.loop.call_later(self._safe_for_s(node_id), look, node_id)

        for node_id in self._batteries:
            self._network.loop.call_soon(look, node_id)

    def histories(self) -> dict[int, BatteryHistory]:
        """Call once, at the mission's end."""
        for node_id in self._batteries:
            battery = self._battery(node_id)
            battery.history.curve.append((self._now_s(), battery.charge))
            if node_id in self.planners:
                battery.history.paused_s = self.planners[node_id].paused_s
        return {node_id: battery.history for node_id, battery in self._batteries.items()}

    def _safe_for_s(self, node_id: int) -> float:
        """No threshold can be crossed sooner."""
        battery = self._batteries[node_id]
        if not battery.is_on:
            safe_s = (RESTART_CHARGE - battery.charge) * self._fill_s
        elif node_id in self._low:
            rising_s = (_RECOVERED_CHARGE - battery.charge) * self._fill_s
            safe_s = min(battery.charge * self._drain_s, rising_s)
        else:
            safe_s = (battery.charge - _LOW_CHARGE) * self._drain_s
        return min(max(safe_s, _SHORTEST_WATCH_S), _LONGEST_WATCH_S)

    def _now_s(self) -> float:
        return self._network.loop.now_s - self._network.ready_s

    def _battery(self, node_id: int) -> Battery:
        """Brought up to now, with every frame that has been sent."""
        frames, ready_s = self._network.transmissions, self._network.ready_s
        for frame in frames[self._seen_frames :]:
            if sender := self._batteries.get(frame.sender):
                sender.send(frame.start_s - ready_s, frame.end_s - ready_s)
        self._seen_frames = len(frames)
        self._batteries[node_id].advance(self._now_s())
        return self._batteries[node_id]

    def _voltage_mv(self, node_id: int) -> float:
        return voltage_mv(self._battery(node_id).charge)

    def _set_busy(self, node_id: int, is_busy: bool) -> None:
        self._battery(node_id).is_computing = is_busy
