"""The files that make a PyCubed a FLyCube bus, and writing them to its drive."""

import json
import os
from functools import cache
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from flycube_bus import settings as board_settings
from flycube_bus import slots
from flycube_ground.lean_source import lean
from flycube_ground.update_image import EXTENSION_FILE as EXTENSION_FILE
from flycube_ground.update_image import build_number, padded, slot_files
from flycube_payload.errors import InputError
from flycube_payload.link.keys import Key

#: The loader's own copy of flycube_bus/slots.py.
LOADER_MODULE = "flycube_slots.py"
#: Room for an extension that a later update brings.
_EXTENSION_SECTORS = 8
_DRIVERS = {
    "adafruit-circuitpython-rfm9x": "adafruit_rfm9x.py",
    "adafruit-circuitpython-ina260": "adafruit_ina260.py",
}

Image = dict[str, bytes]


def sources(folder: Traversable) -> Image:
    files = sorted(folder.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_bytes() for file in files if file.name.endswith(".py")}


def installed_file(package: str, name: str) -> bytes:
    return Path(str(metadata.distribution(package).locate_file(name))).read_bytes()


@cache
def _libraries() -> Image:
    drivers = {f"lib/{name}": installed_file(package, name) for package, name in _DRIVERS.items()}
    own = sources(resources.files("flycube_bus"))
    return drivers | {f"lib/flycube_bus/{name}": lean(source) for name, source in own.items()}


def loader_files() -> Image:
    """The drive's root. code.py is last, since the board reloads after every write."""
    files = sources(resources.files("firmware_assets") / "pycubed")
    files[LOADER_MODULE] = _libraries()["lib/flycube_bus/slots.py"]
    return dict(sorted(files.items(), key=lambda item: item[0] == "code.py"))


def build_image(settings: dict[str, Any], key: Key, extension: bytes | None = None) -> Image:
    """One firmware: each file's content by its path in a slot."""
    try:
        resolved = board_settings.resolve(settings)
    except ValueError as error:
        raise InputError(f"Bad board setting: {error}.") from None
    image = {
        board_settings.SETTINGS_FILE: json.dumps(resolved, indent=2).encode(),
        board_settings.KEY_FILE: key.file_text().encode(),
    }
    if extension is not None:
        image[EXTENSION_FILE] = extension
    return image | _libraries()


def drive_files(image: Image) -> Image:
    """A flashed drive: `image` in both slots, records that select the first, and the loader."""
    slot = slot_files(image) | {board_settings.KEY_FILE: image[board_settings.KEY_FILE]}
    records = (
        slots.pack_record(slots.CONFIRMED, 0, build_number(image)),
        slots.pack_record(slots.EMPTY, 0, 0),
    )
    files = {}
    for root, record_file, record in zip(slots.ROOTS, slots.RECORD_FILES, records, strict=True):
        for name, content in slot.items():
            # Room to grow, so that updates need not allocate.
            spare_sectors = _EXTENSION_SECTORS if name == EXTENSION_FILE else 1
            files[root + name] = padded(content, spare_sectors)
        # A slot apart, so that the records are unlikely to share one of the chip's erase blocks.
        files[record_file] = record
    return files | loader_files()


def write_files(files: Image, drive: Path, sync: bool = False) -> None:
    for name, content in files.items():
        path = drive / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
