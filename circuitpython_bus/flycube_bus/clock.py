"""Milliseconds since boot, and UTC once the ground has set it."""

import supervisor

_TICKS_MASK = (1 << 29) - 1


class Clock:
    """Only this sees ticks_ms wrap. Every timer uses `ms`, which setting UTC never moves."""

    def __init__(self) -> None:
        self._ticks: int = supervisor.ticks_ms()
        self._boot_utc_s: int | None = None
        self.ms = 0

    def read(self) -> int:
        ticks = supervisor.ticks_ms()
        self.ms += (ticks - self._ticks) & _TICKS_MASK
        self._ticks = ticks
        return self.ms

    def set_utc(self, utc_s: int) -> None:
        self._boot_utc_s = utc_s - self.ms // 1000

    def utc_s(self) -> "int | None":
        return None if self._boot_utc_s is None else self._boot_utc_s + self.ms // 1000
