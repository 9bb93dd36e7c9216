"""The part of an image that an update carries, in the sectors that a slot stores."""

from zlib import crc32

from flycube_bus.settings import SETTINGS_FILE
from flycube_bus.slots import SECTOR
from flycube_bus.update_commands import build_of

EXTENSION_FILE = "extension.py"


def padded(content: bytes, spare_sectors: int = 0) -> bytes:
    return content + b"\n" * (-len(content) % SECTOR + spare_sectors * SECTOR)


def slot_files(image: dict[str, bytes]) -> dict[str, bytes]:
    """All but the key, whose sums must stay off the air. No extension is an empty one."""
    files = {EXTENSION_FILE: b""} | {
        name: content
        for name, content in image.items()
        if name.startswith("lib/") or name in (SETTINGS_FILE, EXTENSION_FILE)
    }
    return {name: padded(content) for name, content in files.items()}


def build_number(image: dict[str, bytes]) -> int:
    """What `firmware_status` gives as `build` while this image runs."""
    files = slot_files(image)
    return build_of({name: (len(data) // SECTOR, crc32(data)) for name, data in files.items()})
