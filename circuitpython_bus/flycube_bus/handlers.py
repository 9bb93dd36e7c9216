"""What each command of the dictionary does. A method has its command's name."""

from flycube_bus.dictionary import MODES, RATE_NAMES
from flycube_bus.fields import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flycube_bus.bus import Bus

_COUNT_PERIOD = 65535


class Handlers:
    def __init__(self, bus: "Bus") -> None:
        self._bus = bus

    def ping(self) -> None:
        pass

    def telemetry(self) -> "list[Any]":
        bus = self._bus
        now_ms = bus.clock.ms
        bus_mv, bus_ma = bus.power.bus.read()
        payload_mv, payload_ma = bus.power.payload.read()
        values = [
            MODES[bus.modes.mode(now_ms)],
            bus.memory.resets,
            now_ms // 1000,
            bus.clock.utc_s(),
            bus.power.battery_mv(),
            bus_mv,
            bus_ma,
            payload_mv,
            payload_ma,
            bus.modem.health(),
            "alive" if bus.router.host_is_alive(now_ms) else "silent",
            bus.modes.inhibit_min(now_ms),
            len(bus.memory.faults),
            len(bus.memory.timed),
            bus.modem.frames_sent % _COUNT_PERIOD,
            bus.router.frames_heard % _COUNT_PERIOD,
            bus.router.frames_rejected % _COUNT_PERIOD,
        ]
        return values + [bus.guarded(read) for read in bus.sensors]

    def fault(self, index: int) -> "list[Any]":
        faults = self._bus.memory.faults
        if index >= len(faults):
            raise Refusal("the log has %d entries" % len(faults))
        return faults[index]

    def clear_faults(self) -> None:
        self._bus.memory.faults.clear()
        self._bus.memory.save()

    def set_time(self, utc_s: int) -> None:
        self._bus.clock.set_utc(utc_s)

    def clear_timed(self) -> None:
        self._bus.memory.timed.clear()
        self._bus.memory.save()

    def set_mode(self, mode: str) -> None:
        self._bus.modes.set_safe(mode == "safe")

    def reset(self) -> None:
        self._bus.after_reply(self._bus.reset)

    def tx_inhibit(self, duration_min: int) -> None:
        self._bus.modes.inhibit(duration_min, self._bus.clock.ms)

    def tx_resume(self) -> None:
        self._bus.modes.inhibit(0, self._bus.clock.ms)

    def radio_try(self, frequency_khz: int, tx_power_dbm: int, rate: str, trial_s: int) -> None:
        bus = self._bus
        if bus.modem.health() == "unconfigured":
            raise Refusal("flash the radio settings first")

        def retune() -> None:
            channel = (frequency_khz, tx_power_dbm, RATE_NAMES.index(rate))
            bus.modem.tuning.try_channel(channel, bus.clock.ms + trial_s * 1000)
            bus.modem.restart()

        bus.after_reply(retune)

    def radio_confirm(self, duration_min: int) -> None:
        tuning = self._bus.modem.tuning
        if tuning.trial_ends_ms is None:
            raise Refusal("no settings are on trial")
        tuning.trial_ends_ms = self._bus.clock.ms + duration_min * 60000

    def deployed(self, in_orbit: str) -> None:
        self._bus.memory.deployed = int(in_orbit == "yes")
        self._bus.memory.save()

    def doppler(self, shift_hz: int) -> None:
        self._bus.modem.tuning.set_doppler(shift_hz, self._bus.clock.ms)
