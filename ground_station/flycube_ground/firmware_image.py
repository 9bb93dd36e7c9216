"""The files that make a PyCubed a FLyCube bus, and writing them to its drive."""

import json
import os
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from flycube_bus import settings as board_settings
from flycube_bus import slots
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


@cache
def _common_files() -> Image:
    """Libraries first and code.py last, since the board reloads after every write."""
    files = {
        f"lib/{name}": Path(str(metadata.distribution(package).locate_file(name))).read_bytes()
        for package, name in _DRIVERS.items()
    }
    folders = {
        "lib/flycube_bus/": resources.files("flycube_bus"),
        "": resources.files("firmware_assets") / "pycubed",
    }
    for prefix, folder in folders.items():
        sources = sorted(folder.iterdir(), key=lambda file: (file.name == "code.py", file.name))
        files |= {prefix + f.name: f.read_bytes() for f in sources if f.name.endswith(".py")}
    return {LOADER_MODULE: files["lib/flycube_bus/slots.py"]} | files


def _second_slot(image: Image) -> Image:
    """A copy with room to grow, so that updates need not allocate, and records that ignore it."""
    files = slot_files(image) | {board_settings.KEY_FILE: image[board_settings.KEY_FILE]}
    spare = {
        slots.ROOTS[1] + name: padded(content, _EXTENSION_SECTORS if name == EXTENSION_FILE else 1)
        for name, content in files.items()
    }
    first = {slots.RECORD_FILES[0]: slots.pack_record(slots.CONFIRMED, 0, build_number(image))}
    # Written far apart, so that the records are unlikely to share one of the chip's erase blocks.
    return first | spare | {slots.RECORD_FILES[1]: slots.pack_record(slots.EMPTY, 0, 0)}


def build_image(settings: dict[str, Any], key: Key, extension: bytes | None = None) -> Image:
    """Each file's content by its path on the drive."""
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
    image |= _common_files()
    loader = {"code.py": image.pop("code.py")}
    return image | _second_slot(image) | loader


def write_image(image: Image, drive: Path, sync: bool = False) -> None:
    for name, content in image.items():
        path = drive / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
