"""Run by MicroPython in a flashed folder: a minute of code.py. Prints the USB bytes in hex."""

import binascii
import sys


class Core:
    """Stands in for every module of the Pico's core, and for one INA260 behind them."""

    GP4 = GP5 = None

    def __init__(self):
        self.ms = self.converted_ms = 0
        self.registers = {0: 0x6127, 1: 104, 2: 4000, 0xFE: 0x5449, 0xFF: 0x2270}
        self.runtime = self.i2c_device = self

    def ticks_ms(self):
        return (self.ms - 5000) % (1 << 29)

    def sleep(self, duration_s):
        self.ms += round(duration_s * 1000)
        if self.ms > 60000:
            sys.exit(0)

    def I2C(self, scl, sda, frequency):
        return self

    def I2CDevice(self, bus, address):
        assert address == 0x44
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def write(self, data, start=0, end=None):
        self.registers[data[0]] = data[1] << 8 | data[2]

    def write_then_readinto(self, out, into, out_start=0, out_end=None, in_start=0, in_end=None):
        value = self.registers.get(out[0], 0)
        if out[0] == 6 and self.ms - self.converted_ms >= 34:
            self.converted_ms, value = self.ms, 8
        into[in_start], into[in_start + 1] = value >> 8, value & 255


class Usb:
    connected = True

    def write(self, data):
        print(binascii.hexlify(data).decode())
        return len(data)


core = Core()
core.data = Usb()
for name in ("board", "busio", "supervisor", "time", "usb_cdc", "adafruit_bus_device"):
    sys.modules[name] = core
sys.modules["adafruit_bus_device.i2c_device"] = core
sys.path.insert(0, "lib")
with open("code.py") as file:  # noqa: PTH123
    exec(file.read(), {})
