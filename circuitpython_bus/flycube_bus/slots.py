"""Which of the two firmware slots to boot.

The loader has its own copy of this file, which no update replaces, so the formats are fixed.
The lasting choice is on the drive. nvm holds only a request for the next boot, so losing it
loses no more than a trial.
"""

import struct
from binascii import crc32

FORMAT_VERSION = 1
#: Each slot's folder, as a prefix of its files' names. The root is the loader's alone.
ROOTS = ("slot0/", "slot1/")
#: A folder each: closing a file rewrites its directory's sector, and a cut can tear that.
RECORD_FILES = ("slots/0/record.bin", "slots/1/record.bin")
SECTOR = 512
EMPTY, STAGED, CONFIRMED = range(3)
_RECORD = ">BBII"
_CRC_AT = 10
#: Between the core's reset count and the bus's own record.
REQUEST_AT, REQUEST_END = 4, 12
OPEN, TRY = b"FC1O", b"FC1T"


def pack_record(state: int, generation: int, build: int) -> bytes:
    record = struct.pack(_RECORD, FORMAT_VERSION, state, generation, build)
    return record + struct.pack(">I", crc32(record)) + bytes(SECTOR - _CRC_AT - 4)


def read_record(slot: int) -> "tuple[int, ...]":
    """A slot's state, generation and build. An unreadable one is empty."""
    try:
        with open(RECORD_FILES[slot], "rb") as file:
            record = file.read(_CRC_AT + 4)
    except OSError:
        record = b""
    check = struct.pack(">I", crc32(record[:_CRC_AT]))
    if record[_CRC_AT:] != check or record[0] != FORMAT_VERSION:
        return EMPTY, 0, 0
    return struct.unpack_from(_RECORD, record, 0)[1:]


def confirmed_slot() -> int:
    first, second = read_record(0), read_record(1)
    return int(second[0] == CONFIRMED and (first[0] != CONFIRMED or second[1] > first[1]))


def choose(request: bytes) -> "tuple[int, int]":
    """The slot to boot, and the seconds of its trial or 0."""
    slot = confirmed_slot()
    if request[:4] == TRY and read_record(1 - slot)[0] == STAGED:
        return 1 - slot, struct.unpack_from(">I", request, 4)[0]
    return slot, 0


def search_path(slot: int) -> "list[str]":
    """What to put before sys.path."""
    return [ROOTS[slot][:-1], ROOTS[slot] + "lib"]
