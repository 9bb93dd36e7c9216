"""One INA260 that converts without pause, and whose every result is taken exactly once."""

import adafruit_ina260
from adafruit_ina260 import AveragingCount, ConversionTime, Mode

from flycube_bus.power_logger.wire import SEQUENCE_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flycube_bus.clock import Clock

#: A result is 64 x (332 + 204) us = 34.3 ms. The chip's clock may be a tenth fast.
_SHORTEST_MS = 30
_STUCK_MS = 150
_RETRY_MS = 100
#: What the driver, and the core beneath it, raise for a chip or a bus that is not there.
ABSENT = (OSError, RuntimeError, ValueError)


class Sensor:
    """It uses the driver's raw registers: its properties read twice, and return coarse floats."""

    def __init__(self, bus: "Callable[[], Any]", address: int, clock: "Clock") -> None:
        self._bus = bus
        self._address = address
        self._clock = clock
        self._chip: Any = None
        self._looked_ms = -_RETRY_MS
        self.sequence = 0
        self.failed = False
        self.ended_ms = 0
        self.current = 0
        self.voltage = 0

    def poll(self) -> bool:
        """True if there is news: a conversion, or a failure."""
        try:
            if self._chip is not None:
                return self._take()
            if self._clock.read() - self._looked_ms >= _RETRY_MS:
                self._start()
            return False
        except ABSENT:
            self._chip = None
            self.failed = True
            self.ended_ms = self._looked_ms = self._clock.read()
            self.current = self.voltage = 0
            self._count()
            return True

    def _count(self) -> None:
        self.sequence = (self.sequence + 1) & SEQUENCE_MASK

    def _start(self) -> None:
        chip = adafruit_ina260.INA260(self._bus(), self._address)
        chip.averaging_count = AveragingCount.COUNT_64
        chip.current_conversion_time = ConversionTime.TIME_332_us
        chip.voltage_conversion_time = ConversionTime.TIME_204_us
        chip.mode = Mode.CONTINUOUS
        self._chip = chip
        self.ended_ms = self._looked_ms = self._clock.read()
        # Nothing was measured before the first result, so it must not follow on.
        self._count()

    def _take(self) -> bool:
        chip, before_ms = self._chip, self._looked_ms
        now_ms = self._looked_ms = self._clock.read()
        # Reading the flag clears it.
        if not chip._conversion_ready_flag:
            if now_ms - self.ended_ms > _STUCK_MS:
                raise RuntimeError("no conversions")
            return False
        self.current, self.voltage = chip._raw_current, chip._raw_voltage
        if chip.averaging_count != AveragingCount.COUNT_64:
            raise RuntimeError("a dip in its supply has reset it")
        self.failed = False
        self.ended_ms = (before_ms + now_ms) // 2
        self._count()
        # This late, a second conversion may have replaced the first. The number goes unused.
        return self._clock.read() - before_ms < _SHORTEST_MS
