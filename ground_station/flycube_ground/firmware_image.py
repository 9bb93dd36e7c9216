"""The files that make a PyCubed a FLyCube bus, and writing them to its drive."""

import json
import os
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from flycube_bus import settings as board_settings
from flycube_payload.errors import InputError
from flycube_payload.link.keys import Key

EXTENSION_FILE = "extension.py"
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
    return files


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
    return image | _common_files()


def write_image(image: Image, drive: Path, sync: bool = False) -> None:
    for name, content in image.items():
        path = drive / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
