"""One simulated satellite's charge, brought up to date only when something asks or changes."""

from dataclasses import dataclass, field

from flycube_payload.power.battery import charge_after_wh
from flycube_payload.power.profile import MODES, PowerProfile
from flycube_payload.power.sunlight import Sunlight

#: The curve keeps a point whenever the charge has moved this far, and at each sunrise and sunset.
_CURVE_STEP = 0.01


@dataclass
class BatteryHistory:
    """Charges are fractions of a full battery."""

    least_charge: float
    #: (mission second, charge)
    curve: list[tuple[float, float]]
    #: Time without power is in no mode.
    mode_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MODES, 0.0))
    brownouts: int = 0
    paused_s: float = 0.0


class Battery:
    """Call `advance` before changing `is_on` or `is_computing`."""

    def __init__(
        self, full_wh: float, charge: float, profile: PowerProfile, sunlight: Sunlight
    ) -> None:
        self._full_wh = full_wh
        self._profile = profile
        self._sunlight = sunlight
        self._time_s = self._sending_until_s = 0.0
        self.charge = charge
        self.is_on = True
        self.is_computing = False
        self.history = BatteryHistory(charge, [(0.0, charge)])

    def send(self, start_s: float, end_s: float) -> None:
        """A frame that is reported late is paid for now."""
        self.advance(start_s)
        self._sending_until_s = max(self._sending_until_s, self._time_s + end_s - start_s)

    def advance(self, now_s: float) -> None:
        quiet, sending = ("training", "training-tx") if self.is_computing else ("idle", "tx")
        self._spend(sending, min(now_s, self._sending_until_s))
        self._spend(quiet, now_s)

    def _spend(self, mode: str, end_s: float) -> None:
        if end_s <= self._time_s:
            return
        history, full_wh, draw_w = self.history, self._full_wh, 0.0
        if self.is_on:
            draw_w = self._profile.draw_mw[mode] / 1000
            history.mode_s[mode] += end_s - self._time_s
        for until_s, sun_w in self._sunlight.stretches(self._time_s, end_s):
            duration_s, self._time_s = until_s - self._time_s, until_s
            left_wh = charge_after_wh(self.charge * full_wh, sun_w - draw_w, duration_s, full_wh)
            self.charge = max(0.0, left_wh / full_wh)
            history.least_charge = min(history.least_charge, self.charge)
            if until_s < end_s or abs(self.charge - history.curve[-1][1]) >= _CURVE_STEP:
                history.curve.append((until_s, self.charge))
