"""Wires the bus to a PyCubed v05's pins and drive, and starts it."""

import flycube_bus.preload  # noqa: F401  # isort: skip

import gc
import json
import os
import random
import time
from binascii import unhexlify

import board
import digitalio
import sdcardio
import usb_cdc

from flycube_bus import settings as board_settings
from flycube_bus.bus import Bus
from flycube_bus.cmac import Cmac
from flycube_bus.radio import SPI_HZ, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EXTENSION_FILE = "extension.py"
_KEY_BYTES = 16
_SD_HZ = 4000000


def _output(pin: "Any", value: bool) -> "Any":
    line = digitalio.DigitalInOut(pin)
    line.switch_to_output(value=value)
    return line


class RadioSocket:
    """The first radio's pins. The burn-wire and VBUS_RST pins are never touched."""

    def __init__(self, enable_level: bool) -> None:
        self._spi = board.SPI()
        self._select = _output(board.RF1_CS, True)
        self._other_select = _output(board.RF2_CS, True)
        self._reset = digitalio.DigitalInOut(board.RF1_RST)
        self.interrupt = digitalio.DigitalInOut(board.RF1_IO0)
        try:
            # Until a card has been put in SPI mode, it can disturb the shared bus.
            self._card = sdcardio.SDCard(self._spi, board.SD_CS, baudrate=_SD_HZ)
        except OSError:
            self._card = None
        self._enable = _output(board.EN_RF, enable_level)

    def open(self, frequency_khz: int, tx_power_dbm: int) -> Radio:
        # The chip needs 10 ms after power-on, and a failed transfer may have kept the lock.
        time.sleep(0.01)
        self._spi.unlock()
        radio = Radio(self._spi, self._select, self._reset, frequency_khz / 1000, baudrate=SPI_HZ)
        radio.tx_power = tx_power_dbm
        return radio


def _read_key(root: str) -> bytes:
    with open(root + board_settings.KEY_FILE) as file:
        try:
            key = unhexlify(json.load(file)["key"])
        except (ValueError, KeyError, TypeError):
            # The parser's own message could quote the key, and faults go out by radio.
            key = b""
    if len(key) != _KEY_BYTES:
        raise ValueError("damaged key file")
    return key


def _install_extension(bus: Bus) -> None:
    import extension

    extension.install(bus)


def _has_extension(root: str) -> bool:
    """An update removes an extension by blanking its file."""
    try:
        with open(root + EXTENSION_FILE, "rb") as file:
            return file.read(512) != b"\n" * 512
    except OSError:
        return False


def start(slot: int, root: str, trial_s: int) -> Bus:
    """The loader calls this, with the watchdog running, so no update may change its arguments."""
    random.seed(int.from_bytes(os.urandom(3), "big"))
    with open(root + board_settings.SETTINGS_FILE) as file:
        settings = board_settings.resolve(json.load(file))
    # The table has done its work, and an update needs the heap.
    del board_settings.FIELDS
    gc.collect()
    mac = Cmac(_read_key(root)).digest
    if board_settings.missing_for_radio(settings):
        bus = Bus(settings, mac, usb_cdc.data, None, None)
    else:
        socket = RadioSocket(settings["en_rf_on"] == "high")
        bus = Bus(settings, mac, usb_cdc.data, socket.open, socket.interrupt)
    bus.allow_updates(mac, slot, trial_s)
    if settings["bench"] == "yes":
        from flycube_bus.bench import Bench

        Bench(bus)
    # As in preload.py.
    gc.collect()
    # The extension is the likeliest cause of a reset loop.
    if _has_extension(root) and not bus.modes.in_reset_loop:
        bus.guarded(lambda: _install_extension(bus))
    return bus
