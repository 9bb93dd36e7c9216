"""The logger's loop: look at each sensor in turn, and pass on what is new."""

import json
import sys
import time

import board
import busio
import usb_cdc
from adafruit_ina260 import INA260

from flycube_bus.clock import Clock
from flycube_bus.host_port import HostPort
from flycube_bus.power_logger import settings, wire
from flycube_bus.power_logger.sensor import ABSENT, Sensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: The addresses that the two jumpers of Adafruit's breakout give.
_JUMPERED = (0x40, 0x41, 0x44, 0x45)
_I2C_HZ = 400000
_PAUSE_S = 0.002


class Logger:
    def __init__(self) -> None:
        with open(settings.SETTINGS_FILE) as file:
            self._settings = settings.resolve(json.load(file))
        self._i2c: Any = None
        self._clock = Clock()
        self._host = HostPort(usb_cdc.data)
        # So that no log can pass an emulated logger off as hardware.
        platform: str = sys.platform
        self._flags = wire.EMULATED if platform == "emulated" else 0
        channels = settings.channels(self._settings["channels"]) or self._discover()
        self._names = [name.encode() for name, _ in channels]
        self._sensors = [Sensor(self._bus, address, self._clock) for _, address in channels]

    def _bus(self) -> "Any":
        """Opened on use: with no sensor powered there are no pull-ups, and the core refuses."""
        if self._i2c is None:
            scl, sda = getattr(board, self._settings["scl"]), getattr(board, self._settings["sda"])
            self._i2c = busio.I2C(scl, sda, frequency=_I2C_HZ)
        return self._i2c

    def _answers(self, address: int) -> bool:
        try:
            INA260(self._bus(), address)
        except ABSENT:
            return False
        return True

    def _discover(self) -> "list[tuple[str, int]]":
        # With none, the first is reported as failed until it appears.
        found = [address for address in _JUMPERED if self._answers(address)] or [_JUMPERED[0]]
        return [("ina%x" % address, address) for address in found]

    def step(self) -> None:
        for index, sensor in enumerate(self._sensors):
            if sensor.poll():
                values = (
                    wire.VERSION, self._flags | (wire.FAILED if sensor.failed else 0),
                    len(self._sensors), index, sensor.sequence, sensor.ended_ms & wire.TIME_MASK,
                    sensor.current, sensor.voltage,
                )  # fmt: skip
                self._host.send(wire.READING, wire.READING_HEAD, values, self._names[index])
        self._host.flush(self._clock.ms, 0)
        time.sleep(_PAUSE_S)

    def run(self) -> None:
        while True:
            self.step()
