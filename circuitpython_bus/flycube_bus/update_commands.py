"""The commands that carry an update, and the sums that both ends compute.

They are kept out of the dictionary: no operator types them, and a board loads them on first use.
"""

import struct
from binascii import crc32

from flycube_bus.dictionary import NO_YES
from flycube_bus.fields import Command, Field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flycube_bus.frames import Mac

PARTS, PART_SIZE = 3, 171
SUMS_AT_ONCE = 32
READ_SIZE = 224
#: What a slot holds beside lib/ and its key.
ROOT_FILES = ("flycube.json", "extension.py")


class Raw(Field):
    """Bytes that pass unchanged."""

    def allowed(self) -> str:
        return "%d bytes" % self.size

    def check(self, value: "Any") -> None:
        if len(value) != self.size:
            raise ValueError("%s must be %s" % (self.name, self.allowed()))

    def pack(self, value: "Any") -> bytes:
        return bytes(value)

    def unpack(self, data: "bytes | memoryview", offset: int) -> bytes:
        return bytes(data[offset : offset + self.size])


def build_of(manifest: "dict[str, tuple[int, int]]") -> int:
    """Names a firmware by each file's name, sectors and CRC."""
    build = 0
    for name in sorted(manifest):
        build = crc32(name.encode() + struct.pack(">HI", *manifest[name]), build)
    return build >> 1


def masked(secret: bytes, nonce: bytes, mac: "Mac") -> bytes:
    """Hides a new key under the present one, and reveals it again."""
    # No frame starts like this, so no tag on the air gives away a part of the mask.
    mask = mac(memoryview(b"key" + nonce))
    return bytes([secret[i] ^ mask[i] for i in range(16)])


_BUILD = Field("build", "I")
NAME = Field("name", "64s")
TRIAL_S = Field("trial_s", "I", 10, 604800)
_SECTOR = Field("sector", "H", 0, 255)
SECTORS = Field("sectors", "H", 0, 256)
# Named apart, as in updater.py, so that brackets nest little.
_STATE = Field("state", choices=("confirmed", "open", "trial", "restarting"))
_SPARE = Field("spare", choices=("empty", "rolled_back", "previous"))
_SUMS = Raw("sums", "%ds" % (4 * SUMS_AT_ONCE))

STATUS = Command(
    16, "update_status", "Say which firmware runs.", reply=(Field("slot"), _STATE, _BUILD, _SPARE)
)  # fmt: skip
OPEN = Command(17, "update_open", "Take the drive, by a reset if need be, and start a manifest.")
FILE = Command(
    18, "update_file", "Add a file to the manifest, and find it on board if it is there.",
    args=(NAME, SECTORS, Raw("crc", "4s")), reply=(Field("whole", choices=NO_YES),),
)  # fmt: skip
SUMS = Command(
    19, "update_sums", "Give the CRC-32 of 32 sectors of that file.",
    args=(_SECTOR,), reply=(_SUMS,),
)  # fmt: skip
WRITE = Command(
    20, "update_write", "Take a third of a sector of that file; the last third writes it.",
    args=(_SECTOR, Field("part", high=PARTS - 1), Raw("data", "%ds" % PART_SIZE)),
)  # fmt: skip
KEY = Command(
    21, "update_key", "Give the spare slot its key.",
    args=(Raw("nonce", "16s"), Raw("masked_key", "16s")),
)  # fmt: skip
TRY = Command(
    22, "update_try", "Verify the spare slot, and boot it once.", args=(_BUILD, TRIAL_S)
)  # fmt: skip
CONFIRM = Command(23, "update_confirm", "Keep the firmware on trial.", args=(_BUILD,))
READ = Command(
    24, "update_read", "Read a file of the running slot; past its end come newlines.",
    args=(Field("file", choices=ROOT_FILES), Field("offset", "I")),
    reply=(Raw("data", "%ds" % READ_SIZE),),
)  # fmt: skip
COMMANDS = (STATUS, OPEN, FILE, SUMS, WRITE, KEY, TRY, CONFIRM, READ)
