"""The ADM1176 and the INA260 as an I2C master sees them."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, Protocol

#: Volts and amperes.
Supply = Callable[[], tuple[float, float]]


class Step(NamedTuple):
    """A time in which a supply does not change."""

    start_s: float
    end_s: float
    volts: float
    amperes: float


#: The steps that fill the time between a start and an end.
VaryingSupply = Callable[[float, float], Sequence[Step]]


def steady(volts: float, amperes: float) -> VaryingSupply:
    return lambda start_s, end_s: [Step(start_s, end_s, volts, amperes)]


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

    def write(self, data: bytes) -> None:
        if data and not data[0] & 0x80:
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
    # Of a single conversion, and of the chip's oscillator. Assumptions.
    _NOISE_A, _NOISE_V, _CLOCK_ERROR = 0.005, 0.002, 0.05

    def __init__(
        self, supply: VaryingSupply, now_s: Callable[[], float], flaws: Random | None = None
    ) -> None:
        """With `flaws` it has noise, and a clock of its own."""
        self._supply = supply
        self._flaws = flaws
        self._s_per_us = 1e-6 * (1 + (flaws.uniform(-1, 1) * self._CLOCK_ERROR if flaws else 0))
        self.conversions = 0
        self._now_s = now_s
        self._pointer = 0
        self._reset()

    def _reset(self) -> None:
        self.registers = {self._CONFIG: self._RESET_CONFIG, 0xFE: 0x5449, 0xFF: 0x2270}
        self.registers |= dict.fromkeys((1, 2, 3, self._MASK, self._ALERT), 0)
        self._converting_since_s: float | None = self._now_s()

    def _convert(self) -> None:
        since_s = self._converting_since_s
        if since_s is None:
            return
        config = self.registers[self._CONFIG]
        current_s = self._TIMES_US[config >> 3 & 7] * self._s_per_us if config & 1 else 0
        voltage_s = self._TIMES_US[config >> 6 & 7] * self._s_per_us if config & 2 else 0
        count = self._AVERAGES[config >> 9 & 7]
        period_s = count * (current_s + voltage_s)
        finished = int((self._now_s() - since_s) / period_s)
        if finished < 1:
            return
        if not config & 4:
            finished = 1
        self.conversions += finished
        end_s = since_s + finished * period_s
        self._converting_since_s = end_s if config & 4 else None
        self._average(end_s - period_s, end_s, current_s, voltage_s, count)
        self.registers[self._MASK] |= self._READY

    def _average(
        self, start_s: float, end_s: float, current_s: float, voltage_s: float, count: int
    ) -> None:
        """One converter takes turns, so each quantity is unseen while the other is measured."""

        def on_current_s(time_s: float) -> float:
            pairs, rest_s = divmod(time_s - start_s, current_s + voltage_s)
            return pairs * current_s + min(rest_s, current_s)

        coulombs = volt_s = 0.0
        for step in self._supply(start_s, end_s):
            seen_s = on_current_s(step.end_s) - on_current_s(step.start_s)
            coulombs += step.amperes * seen_s
            volt_s += step.volts * (step.end_s - step.start_s - seen_s)

        def steps(mean: float, noise: float, low: int) -> int:
            error = self._flaws.gauss(0, noise / math.sqrt(count)) if self._flaws else 0
            return min(max(round((mean + error) / 0.00125), low), 0x7FFF)

        registers = self.registers
        if current_s:
            amperes = coulombs / (count * current_s)
            registers[self._CURRENT] = steps(amperes, self._NOISE_A, -0x8000) & 0xFFFF
        if voltage_s:
            registers[self._VOLTAGE] = steps(volt_s / (count * voltage_s), self._NOISE_V, 0)
        size = min(registers[self._CURRENT], 0x10000 - registers[self._CURRENT])
        watts = size * registers[self._VOLTAGE] * 0.00125**2
        registers[self._POWER] = min(round(watts / 0.01), 0xFFFF)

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
