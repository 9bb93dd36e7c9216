"""A slot's files as whole sectors, overwritten in place so that the FAT is seldom touched."""

import os
from binascii import crc32, hexlify

import microcontroller
import storage

from flycube_bus.slots import RECORD_FILES, SECTOR, pack_record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: Python and JSON ignore trailing newlines, so a file can keep its size when its text shrinks.
BLANK = b"\n" * SECTOR


def remount(readonly: bool) -> bool:
    """False from when a USB host sees the drive until it ejects it. Only boot.py runs before."""
    try:
        storage.remount("/", readonly=readonly)
    except RuntimeError:
        return False
    return True


def read_at(path: str, offset: int, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            data = file.read(size)
    except OSError:
        data = b""
    return data + BLANK[: size - len(data)]


def read_sector(file: "Any", index: int) -> bytes:
    """Past its end, a file reads as blank."""
    file.seek(0, 2)
    if index * SECTOR >= file.tell():
        # Seeking there would make a file that is open for writing grow.
        return BLANK
    file.seek(index * SECTOR)
    data: bytes = file.read(SECTOR)
    return data + BLANK[len(data) :]


def write_sector(file: "Any", index: int, data: bytes) -> None:
    """Writes nothing if the file already holds `data` there."""
    microcontroller.watchdog.feed()
    file.seek(index * SECTOR)
    if file.read(SECTOR) != data:
        file.seek(index * SECTOR)
        file.write(data)


def _sectors_in(file: "Any") -> int:
    file.seek(0, 2)
    size: int = file.tell()
    return (size + SECTOR - 1) // SECTOR


def holds(path: str, sectors: int, crc: int) -> bool:
    """Whether the file is these sectors and then only blank ones."""
    microcontroller.watchdog.feed()
    found = 0
    try:
        with open(path, "rb") as file:
            for index in range(max(sectors, _sectors_in(file))):
                data = read_sector(file, index)
                if index < sectors:
                    found = crc32(data, found)
                elif data != BLANK:
                    return False
    except OSError:
        return not sectors
    return found == crc


def open_in_place(path: str) -> "Any":
    try:
        return open(path, "r+b")
    except OSError:
        folders = path.split("/")[:-1]
    for depth in range(len(folders)):
        if folders[depth] not in os.listdir("/".join(folders[:depth])):
            os.mkdir("/".join(folders[: depth + 1]))
    return open(path, "w+b")


def fill(file: "Any", sectors: int, source: "Any") -> None:
    """Make room for `sectors`, take them from `source` (which may be `file`), blank the rest."""
    for index in range(max(sectors, _sectors_in(file))):
        write_sector(file, index, read_sector(source, index) if index < sectors else BLANK)


def write_record(slot: int, state: int, generation: int, build: int) -> None:
    with open_in_place(RECORD_FILES[slot]) as file:
        write_sector(file, 0, pack_record(state, generation, build))


def write_key(path: str, secret: bytes) -> bool:
    """Whether it reads back."""
    text = b'{"format": 1, "key": "' + hexlify(secret) + b'"}'
    sector = text + BLANK[len(text) :]
    if not holds(path, 1, crc32(sector)):
        with open_in_place(path) as file:
            write_sector(file, 0, sector)
            fill(file, 1, file)
    return holds(path, 1, crc32(sector))
