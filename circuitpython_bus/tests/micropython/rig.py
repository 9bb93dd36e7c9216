"""Stands in for a PyCubed under MicroPython, with as little heap as will do.

The firmware runs unchanged from the current folder. Each of its sleeps advances a script.
"""

import sys

import ucryptolib
import urandom

now_ms = (1 << 29) - 65536
script = None


class Namespace:
    def __init__(self, **names):
        for name in names:
            setattr(self, name, names[name])


def ticks_ms():
    global now_ms
    now_ms += 0.25
    return int(now_ms) & (1 << 29) - 1


def sleep(seconds):
    global now_ms
    now_ms += max(seconds * 1000, 10)
    radio.finish_sending()
    next(script)


class Radio:
    """The SPI bus, with an SX127x on it."""

    def __init__(self):
        self.registers = bytearray(128)
        self.registers[0x42] = 0x12
        self.fifo = bytearray(256)
        self.address = -1
        self.sent = None

    def try_lock(self):
        self.address = -1
        return True

    def unlock(self):
        pass

    def configure(self, **settings):
        pass

    def write(self, buffer, end):
        if self.address == 0x80:
            self.fifo[:end] = buffer[:end]
            return
        self.address = buffer[0]
        if end == 2:
            address = self.address & 0x7F
            flags = self.registers[0x12] & ~buffer[1]
            self.registers[address] = flags if address == 0x12 else buffer[1]

    def readinto(self, buffer, end):
        start = self.address or self.registers[0x0D]
        buffer[:end] = (self.registers if self.address else self.fifo)[start : start + end]
        if not self.address:
            self.registers[0x0D] += end

    def finish_sending(self):
        if self.registers[1] & 7 == 3:
            self.sent = bytes(self.fifo[: self.registers[0x22]])
            self.registers[1] = 0x89
            self.registers[0x12] = 0x08

    def receive(self, frame):
        self.fifo[: len(frame)] = frame
        self.registers[0x13] = len(frame)
        self.registers[0x12] = 0x40


class Pin:
    def __init__(self, name):
        self.name = name

    def switch_to_output(self, value):
        pass

    @property
    def value(self):
        return 40000 if self.name == "BATTERY" else radio.registers[0x12] & 0x48

    @value.setter
    def value(self, level):
        pass


class I2c:
    INA260 = {0: 0x6127, 1: 104, 2: 4000, 0xFE: 0x5449, 0xFF: 0x2270}

    def try_lock(self):
        return True

    def unlock(self):
        pass

    def writeto(self, address, buffer, start=0, end=None):
        pass

    def readfrom_into(self, address, buffer, start, end):
        buffer[:] = b"\x4d\x06\xa4"

    def writeto_then_readfrom(self, address, out, into, out_start, out_end, in_start, in_end):
        into[in_start:in_end] = self.INA260[out[0]].to_bytes(2, "big")


class Usb:
    connected = True
    to_board = b""
    from_board = b""

    @property
    def in_waiting(self):
        return min(len(self.to_board), 256)

    def readinto(self, buffer):
        count = min(len(buffer), self.in_waiting)
        buffer[:count] = self.to_board[:count]
        self.to_board = self.to_board[count:]
        return count

    def write(self, data):
        self.from_board += bytes(data[:256])
        return min(len(data), 256)


class Aes:
    def __init__(self, key, mode, iv):
        self.rekey(key, iv)

    def rekey(self, key, iv):
        self.encrypt_into = ucryptolib.aes(key, 2, iv).encrypt


def no_card(*arguments, **settings):
    raise OSError("no SD card")


def reset():
    print("reset")
    sys.exit(1)


def random_bytes(count):
    return bytes([urandom.getrandbits(8) for _ in range(count)])


def randrange(start, stop=None):
    return start + urandom.getrandbits(24) % (stop - start) if stop else randrange(0, start)


radio, usb, i2c = Radio(), Usb(), I2c()
board = Namespace(SPI=lambda: radio, I2C=lambda: i2c)
for name in "RF1_CS RF2_CS RF1_RST RF1_IO0 SD_CS EN_RF BATTERY RELAY_A BURN1".split():  # noqa: SIM905
    setattr(board, name, name)
watchdog = Namespace(mode=None, feed=lambda: None)
sys.modules.update(
    aesio=Namespace(AES=Aes, MODE_CBC=2),
    analogio=Namespace(AnalogIn=Pin),
    board=board,
    digitalio=Namespace(DigitalInOut=Pin),
    microcontroller=Namespace(nvm=bytearray(1024), watchdog=watchdog, reset=reset),
    os=Namespace(urandom=random_bytes),
    random=Namespace(getrandbits=urandom.getrandbits, seed=urandom.seed, randrange=randrange),
    sdcardio=Namespace(SDCard=no_card),
    storage=Namespace(getmount=lambda path: Namespace(readonly=False)),
    supervisor=Namespace(ticks_ms=ticks_ms, runtime=Namespace()),
    time=Namespace(sleep=sleep),
    usb_cdc=Namespace(data=usb, enable=lambda **ports: None),
    watchdog=Namespace(WatchDogMode=Namespace(RESET=1)),
)
