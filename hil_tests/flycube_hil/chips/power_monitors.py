"""The ADM1176 and the INA260 as an I2C master sees them."""

from collections.abc import Callable
from typing import Protocol

#: Volts and amperes.
Supply = Callable[[], tuple[float, float]]


class I2cChip(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self, count: int) -> bytes: ...


class Adm1176:
    ADDRESS = 0x4A
    _FULL_SCALE_V = 26.35
    _FULL_SCALE_A = 0.10584 / 0.1

    def __init__(self, supply: Supply) -> None:
        self._supply = supply
        self.restart()

    def restart(self) -> None:
        """As after a dip in its supply: it converts nothing until it is told to."""
        self._command = 0
        self.output_on = True

    def write(self, data: bytes) -> None:
        if data[:1] == b"\x83" and len(data) > 1:
            self.output_on = not data[1] & 1
        elif data and not data[0] & 0x80:
            self._command = data[0]

    def read(self, count: int) -> bytes:
        volts, amperes = self._supply()
        voltage = min(int(volts / self._FULL_SCALE_V * 4096), 4095) if self._command & 3 else 0
        current = min(int(amperes / self._FULL_SCALE_A * 4096), 4095) if self._command & 12 else 0
        return bytes((voltage >> 4, current >> 4, (voltage & 15) << 4 | current & 15))[:count]


class Ina260:
    ADDRESS = 0x40
    _CONFIG, _CURRENT, _VOLTAGE, _POWER, _MASK, _ALERT = 0, 1, 2, 3, 6, 7
    _RESET_CONFIG = 0x6127
    _READY = 0x08
    _TIMES_US = (140, 204, 332, 588, 1100, 2116, 4156, 8244)
    _AVERAGES = (1, 4, 16, 64, 128, 256, 512, 1024)

    def __init__(self, supply: Supply, now_s: Callable[[], float]) -> None:
        self._supply = supply
        self._now_s = now_s
        self._pointer = 0
        self._reset()

    def _reset(self) -> None:
        self.registers = {self._CONFIG: self._RESET_CONFIG, 0xFE: 0x5449, 0xFF: 0x2270}
        self.registers |= dict.fromkeys((1, 2, 3, self._MASK, self._ALERT), 0)
        self._converting_since_s: float | None = self._now_s()

    def _period_s(self) -> float:
        config = self.registers[self._CONFIG]
        times_us = self._TIMES_US[config >> 6 & 7] + self._TIMES_US[config >> 3 & 7]
        return times_us * self._AVERAGES[config >> 9 & 7] / 1e6

    def _convert(self) -> None:
        since_s = self._converting_since_s
        if since_s is None or self._now_s() - since_s < self._period_s():
            return
        volts, amperes = self._supply()
        self.registers[self._CURRENT] = round(amperes / 0.00125) & 0xFFFF
        self.registers[self._VOLTAGE] = round(volts / 0.00125)
        self.registers[self._POWER] = round(abs(volts * amperes) / 0.01)
        self.registers[self._MASK] |= self._READY
        continuous = self.registers[self._CONFIG] & 4
        latest_s = self._now_s() - (self._now_s() - since_s) % self._period_s()
        self._converting_since_s = latest_s if continuous else None

    def write(self, data: bytes) -> None:
        self._convert()
        self._pointer = data[0] if data else self._pointer
        if len(data) < 3:
            return
        value = int.from_bytes(data[1:3])
        if self._pointer == self._CONFIG and value & 0x8000:
            self._reset()
        elif self._pointer == self._CONFIG:
            self.registers[self._CONFIG] = value
            self.registers[self._MASK] &= ~self._READY
            self._converting_since_s = self._now_s() if value & 3 else None
        elif self._pointer in (self._MASK, self._ALERT):
            self.registers[self._pointer] = value

    def read(self, count: int) -> bytes:
        self._convert()
        value = self.registers.get(self._pointer, 0)
        if self._pointer == self._MASK:
            self.registers[self._MASK] &= ~self._READY
        return value.to_bytes(2)[:count]
