"""Writes an update into the spare slot. A method has its command's name.

Progress is never stored: the slot's own sectors show what is still missing. Brackets nest little:
each level lengthens the parser's stack, which needs one piece of a heap that is in use by then.
"""

# ruff: noqa: E402
import gc
import struct
from binascii import crc32

import microcontroller
import storage

# As in preload.py. Not before this file is compiled, which needs the heap that they take.
for _name in ("slots", "slot_files", "update_commands"):
    gc.collect()
    __import__("flycube_bus." + _name)

from flycube_bus import slot_files, slots
from flycube_bus.fields import Refusal
from flycube_bus.settings import KEY_FILE
from flycube_bus.update_commands import (
    PART_SIZE,
    PARTS,
    READ_SIZE,
    ROOT_FILES,
    SUMS_AT_ONCE,
    build_of,
    masked,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flycube_bus.bus import Bus
    from flycube_bus.frames import Mac


class Updater:
    def __init__(self, bus: "Bus", mac: "Mac", slot: int) -> None:
        self._bus = bus
        self._mac = mac
        self._slot = slot
        self._spare = slots.ROOTS[1 - slot]
        self._state = "confirmed" if slots.confirmed_slot() == slot else "trial"
        self._manifest: dict[str, tuple[int, int]] = {}
        self._has_key = False
        #: Kept open, since each close rewrites the file's directory entry.
        self._file: Any = None
        self._sectors = 0
        self._buffer = bytearray(PARTS * PART_SIZE)

    def _require(self, state: str) -> None:
        if self._state != state:
            raise Refusal("the firmware is %s, not %s" % (self._state, state))

    def _close_file(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
        self._sectors = 0

    def _restart(self, request: bytes) -> None:
        if request:
            microcontroller.nvm[slots.REQUEST_AT : slots.REQUEST_END] = request
        self._state = "restarting"
        self._bus.after_reply(self._bus.reset)

    def update_status(self) -> "list[Any]":
        spare = ("empty", "rolled_back", "previous")[slots.read_record(1 - self._slot)[0]]
        return [self._slot, self._state, slots.read_record(self._slot)[2], spare]

    def update_read(self, name: str, offset: int) -> "list[bytes]":
        return [slot_files.read_at(slots.ROOTS[self._slot] + name, offset, READ_SIZE)]

    def update_open(self) -> None:
        if self._state != "open":
            self._require("confirmed")
        self._close_file()
        if storage.getmount("/").readonly and not slot_files.remount(False):
            self._restart(slots.OPEN + bytes(4))
            return
        # First, so that a half-written slot is never taken for a whole one.
        slot_files.write_record(1 - self._slot, slots.EMPTY, 0, 0)
        self._manifest = {}
        self._has_key = False
        self._state = "open"

    def update_file(self, name: str, sectors: int, packed_crc: bytes) -> "list[str]":
        self._require("open")
        # The loader and the running slot must never change.
        if name not in ROOT_FILES and (not name.startswith("lib/") or ".." in name):
            raise Refusal("%s is not part of a slot" % name)
        self._close_file()
        crc = struct.unpack(">I", packed_crc)[0]
        self._manifest[name] = (sectors, crc)
        if slot_files.holds(self._spare + name, sectors, crc):
            return ["yes"]
        self._file = slot_files.open_in_place(self._spare + name)
        running = slots.ROOTS[self._slot] + name
        if sectors and slot_files.holds(running, sectors, crc):
            with open(running, "rb") as source:
                slot_files.fill(self._file, sectors, source)
            return ["yes"]
        slot_files.fill(self._file, sectors, self._file)
        self._sectors = sectors
        return ["no" if sectors else "yes"]

    def _require_sector(self, sector: int) -> None:
        self._require("open")
        if sector >= self._sectors:
            raise Refusal("no such sector is awaited")

    def update_sums(self, first: int) -> "list[bytes]":
        self._require_sector(first)
        sums = bytearray(4 * SUMS_AT_ONCE)
        count = min(SUMS_AT_ONCE, self._sectors - first)
        for i in range(count):
            data = slot_files.read_sector(self._file, first + i)
            struct.pack_into(">I", sums, 4 * i, crc32(data))
        return [bytes(sums)]

    def update_write(self, sector: int, part: int, data: bytes) -> None:
        self._require_sector(sector)
        start = part * PART_SIZE
        self._buffer[start : start + PART_SIZE] = data
        if part == PARTS - 1:
            whole = self._buffer[: slots.SECTOR]
            slot_files.write_sector(self._file, sector, bytes(whole))

    def update_key(self, nonce: bytes, masked_key: bytes) -> None:
        self._require("open")
        self._close_file()
        secret = masked(masked_key, nonce, self._mac)
        self._has_key = slot_files.write_key(self._spare + KEY_FILE, secret)

    def update_try(self, build: int, trial_s: int) -> None:
        self._require("open")
        self._close_file()
        if build_of(self._manifest) != build or not self._has_key:
            raise Refusal("the manifest or the key is incomplete")
        for name, (sectors, crc) in self._manifest.items():
            if not slot_files.holds(self._spare + name, sectors, crc):
                raise Refusal("%s is damaged" % name)
        slot_files.write_record(1 - self._slot, slots.STAGED, 0, build)
        self._restart(slots.TRY + struct.pack(">I", trial_s))

    def update_confirm(self, build: int) -> None:
        self._require("trial")
        if slots.read_record(self._slot)[2] != build:
            raise Refusal("another build is on trial")
        generation = slots.read_record(1 - self._slot)[1] + 1
        slot_files.write_record(self._slot, slots.CONFIRMED, generation, build)
        self._bus.trial_ends_ms = None
        self._state = "confirmed"
        if not slot_files.remount(True):
            self._restart(b"")
