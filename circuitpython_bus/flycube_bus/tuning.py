"""Which radio settings apply now. Every departure from the flashed ones ends by itself."""

from flycube_bus.frames import MAX_SIZE
from flycube_bus.rates import airtime_ms
from flycube_bus.serial_frames import CURRENT_RATE, HOME_RATE

#: However busy a transfer is, the radio comes back to the home rate this often.
MAX_AWAY_MS = 90000
_LONG_AWAY_MS = 30000
_DOPPLER_LIFE_MS = 30000


class Tuning:
    """A channel is (frequency in kHz, power in dBm, home rate)."""

    def __init__(self, flashed: "tuple[int, int, int]") -> None:
        self._flashed = flashed
        self._left_ms = 0
        self.lease_ends_ms = 0
        self.stay_home_ms = 0
        self._doppler_hz = 0
        self._doppler_ends_ms = 0
        self.revert()

    def revert(self) -> None:
        self.try_channel(self._flashed, None)

    def try_channel(self, channel: "tuple[int, int, int]", until_ms: "int | None") -> None:
        self.channel = channel
        self.trial_ends_ms = until_ms
        self.home = self.rate = channel[2]

    def set_doppler(self, shift_hz: int, now_ms: int) -> None:
        self._doppler_hz = shift_hz
        self._doppler_ends_ms = now_ms + _DOPPLER_LIFE_MS

    def doppler_hz(self, now_ms: int) -> int:
        return self._doppler_hz if now_ms < self._doppler_ends_ms else 0

    def resolve(self, rate: int) -> int:
        return self.home if rate == HOME_RATE else self.rate if rate == CURRENT_RATE else rate

    def move(self, rate: int, now_ms: int) -> None:
        """Go to a step of the ladder, unless this is the time that is kept for callers at home."""
        if rate != self.home and now_ms < self.stay_home_ms:
            rate = self.home
        if self.rate == self.home:
            self._left_ms = now_ms
        elif rate == self.home and now_ms - self._left_ms > _LONG_AWAY_MS:
            self.stay_home_ms = now_ms + 4 * airtime_ms(48, rate) + 1000
        self.rate = rate
        self.renew(now_ms)

    def renew(self, now_ms: int) -> None:
        """The peer is still there."""
        if self.rate != self.home:
            lease_ms = 4 * airtime_ms(MAX_SIZE, self.rate) + 1000
            self.lease_ends_ms = min(now_ms + lease_ms, self._left_ms + MAX_AWAY_MS)
