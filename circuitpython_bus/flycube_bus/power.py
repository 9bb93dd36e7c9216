"""Battery, bus and payload power. A sensor that is absent or fails reads as None."""

import time

import adafruit_ina260
import analogio
import board
from adafruit_bus_device.i2c_device import I2CDevice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ADM1176_ADDRESS = 0x4A
_CONVERT_CONTINUOUSLY = b"\x05"
#: Two lithium cells cannot run the board from this low, so it is on USB power alone.
_NO_BATTERY_MV = 3000
_I2C_ERRORS = (OSError, RuntimeError, ValueError)


class Adm1176:
    """The board's own monitor, across 0.1 ohm. Its other commands can cut the power."""

    def __init__(self, i2c: "Any") -> None:
        self._device = I2CDevice(i2c, _ADM1176_ADDRESS)
        self._raw = bytearray(3)
        with self._device as device:
            device.write(_CONVERT_CONTINUOUSLY)
        time.sleep(0.001)

    def read(self) -> "tuple[int, int]":
        raw = self._raw
        with self._device as device:
            device.readinto(raw)
        voltage = raw[0] << 4 | raw[2] >> 4
        current = raw[1] << 4 | raw[2] & 0x0F
        if not voltage:
            # It measures our own supply, so it has restarted and forgotten its command.
            raise OSError("not converting")
        return voltage * 26350 // 4096, current * 10584 // 40960


class Ina260:
    def __init__(self, i2c: "Any") -> None:
        self._chip = adafruit_ina260.INA260(i2c)
        # A reset of the board does not reset the chip, and in triggered mode a read hangs.
        self._chip.mode = adafruit_ina260.Mode.CONTINUOUS

    def read(self) -> "tuple[int, int]":
        return round(self._chip.voltage * 1000), round(self._chip.current)


class Monitor:
    """Finds its chip again after any failure."""

    def __init__(
        self, name: str, driver: "Any", required: bool, log_fault: "Callable[[str, str], None]"
    ) -> None:
        self._name = name
        self._driver = driver
        self._expected = required
        self._log_fault = log_fault
        self._chip: Any = None

    def read(self) -> "tuple[int | None, int | None]":
        """Millivolts and milliamps."""
        try:
            if self._chip is None:
                self._chip = self._driver(board.I2C())
            reading: tuple[int, int] = self._chip.read()
        except _I2C_ERRORS:
            self._chip = None
            if self._expected:
                self._expected = False
                self._log_fault("sensor", self._name)
            return None, None
        self._expected = True
        return reading


class Power:
    def __init__(self, log_fault: "Callable[[str, str], None]") -> None:
        self._battery = analogio.AnalogIn(board.BATTERY)
        self.bus = Monitor("ADM1176", Adm1176, True, log_fault)
        self.payload = Monitor("INA260", Ina260, False, log_fault)

    def battery_mv(self) -> "int | None":
        # 3.3 V full scale behind a 316k/110k divider.
        millivolts: int = self._battery.value * 12780 // 65536
        return millivolts if millivolts >= _NO_BATTERY_MV else None
