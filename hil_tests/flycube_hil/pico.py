"""A Raspberry Pi Pico that boots from a flashed folder, with INA260s on two of its pins."""

import binascii
import json
import struct
import traceback
from collections.abc import Sequence
from pathlib import Path
from random import Random
from types import SimpleNamespace as Module
from typing import Any

from flycube_hil.chips.power_monitors import I2cChip, Ina260, Step, VaryingSupply
from flycube_hil.clock import VirtualLoop
from flycube_hil.drive import Storage
from flycube_hil.interpreter import Interpreter
from flycube_hil.peripherals import I2cDevice
from flycube_hil.processor import Processor
from flycube_hil.usb import Usb

#: From reset to the first line of code.py. An assumption.
BOOT_S = 1.0
#: A register read then takes 0.9 ms, the interpreter's share included. An assumption.
_SLOWDOWN = 2.0
_TICKS_PERIOD = 1 << 29
_FIRST_WRAP_MS = 65536


class Pico:
    def __init__(self, loop: VirtualLoop, drive: Path, entropy: Random) -> None:
        self._drive = drive
        self._entropy = entropy
        self._booted_s = 0.0
        self._data_enabled = False
        self.processor = Processor(loop, _SLOWDOWN)
        self.usb = Usb(self.processor)
        self.i2c: dict[int, I2cChip] = {}
        #: The pins that the sensors are wired to.
        self.scl, self.sda = "GP5", "GP4"
        self.platform = "emulated"
        self.console: list[str] = []

    def fit_ina260(self, address: int, supply: VaryingSupply) -> Ina260:
        def in_step(start_s: float, end_s: float) -> Sequence[Step]:
            # The Pico runs a little ahead of the loop, where the supply's story is not yet told.
            if self.processor.is_running_now():
                self.processor.sleep(0)
            return supply(start_s, end_s)

        chip = self.i2c[address] = Ina260(in_step, lambda: self.processor.now_s, self._entropy)
        return chip

    def reset(self) -> None:
        self.processor.halt()
        self.usb.enumerate(False)
        self._data_enabled = False
        self._booted_s = self.processor.loop.now_s
        self.processor.start(self._boot, self._booted_s + BOOT_S)

    def _boot(self) -> None:
        self._run("boot.py")
        self.usb.enumerate(self._data_enabled)
        self._run("code.py")

    def _run(self, file_name: str) -> None:
        storage = Storage(self._drive, self.processor, self.reset)
        interpreter = Interpreter(
            self._drive, self._core(), lambda _: None, self.console, storage.open, has_frozen=False
        )
        try:
            interpreter.run(file_name)
        except Exception:
            self.console.append(traceback.format_exc())

    def _enable_usb(self, *, console: bool = True, data: bool = False) -> None:
        self._data_enabled = data

    def _open_i2c(self, scl: str, sda: str, *, frequency: int) -> object:
        if (scl, sda) != (self.scl, self.sda) or not self.i2c:
            raise RuntimeError("No pull up found on SDA or SCL; check your wiring")
        return self.processor, self.i2c

    def _ticks_ms(self) -> int:
        uptime_ms = int((self.processor.now_s - self._booted_s) * 1000)
        return (uptime_ms - _FIRST_WRAP_MS) % _TICKS_PERIOD

    def _core(self) -> dict[str, Any]:
        i2c_device = Module(I2CDevice=I2cDevice)
        data = self.usb if self._data_enabled else None
        return {
            "adafruit_bus_device": Module(i2c_device=i2c_device),
            "adafruit_bus_device.i2c_device": i2c_device,
            "binascii": Module(crc32=binascii.crc32),
            "board": Module(**{f"GP{n}": f"GP{n}" for n in range(29)}),
            "busio": Module(I2C=self._open_i2c),
            "json": Module(load=json.load),
            "micropython": Module(const=lambda value: value),
            "struct": Module(
                calcsize=struct.calcsize, pack_into=struct.pack_into, unpack_from=struct.unpack_from
            ),
            "supervisor": Module(ticks_ms=self._ticks_ms, runtime=Module()),
            "sys": Module(path=["", "/", "/lib"], platform=self.platform),
            "time": Module(sleep=self.processor.sleep),
            "usb_cdc": Module(data=data, enable=self._enable_usb),
        }
