"""`flycube flash`: checks the drive and the settings, then writes the image."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flycube_bus import settings as board_settings
from flycube_ground.firmware_image import EXTENSION_FILE, build_image, write_image
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_tools.commanding import load_extension, parse_value

_BOARD_IDS = ("pycubed_v05", "pycubed_mram_v05")
_BACKUP_FOLDER = "before_flycube"
_ENTRY_POINTS = ("boot.py", "boot.txt", "code.py", "code.txt", "safemode.py")


def flashed_settings(drive: Path) -> dict[str, Any]:
    path = drive / board_settings.SETTINGS_FILE
    try:
        return board_settings.resolve(json.loads(path.read_bytes()))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} cannot be used: {error}. Mend or delete it.") from None


def _check_drive(drive: Path) -> None:
    if not drive.is_dir():
        raise InputError(f"{drive} is not a folder. Name the board's PYCUBED drive.")
    boot_out = drive / "boot_out.txt"
    if boot_out.is_file():
        lines = boot_out.read_text(errors="replace").splitlines()
        if not any(line.removeprefix("Board ID:").strip() in _BOARD_IDS for line in lines):
            raise InputError(f"{boot_out} does not name a PyCubed v05 ({' or '.join(_BOARD_IDS)}).")
    elif any(drive.iterdir()) and not (drive / board_settings.SETTINGS_FILE).is_file():
        raise InputError(
            f"{drive} has no boot_out.txt, so it is no board's drive, and is not empty."
        )


def _parse_settings(overrides: Sequence[str]) -> dict[str, Any]:
    known = {field.name: field for field, _ in board_settings.FIELDS[2:]}
    settings = {}
    for override in overrides:
        name, _, text = override.partition("=")
        if name not in known:
            raise InputError(f"{name} is not a board setting. There are: {', '.join(known)}.")
        settings[name] = parse_value(known[name], text)
    return settings


def flash_drive(
    drive: Path,
    role: str,
    node_id: int,
    keys: Path,
    overrides: Sequence[str],
    extension: Path | None,
) -> list[str]:
    """Returns what to tell the user. A board that is flashed again keeps its settings."""
    _check_drive(drive)
    was_flashed = (drive / board_settings.SETTINGS_FILE).is_file()
    settings = flashed_settings(drive) if was_flashed else {}
    settings |= _parse_settings(overrides) | {"role": role, "node_id": node_id}
    if extension:
        load_extension(extension)
    image = build_image(settings, read_key(keys), extension.read_bytes() if extension else None)
    notes = []
    foreign = [
        n for n in (*_ENTRY_POINTS, EXTENSION_FILE) if (drive / n).exists() and not was_flashed
    ]
    if foreign:
        write_image(
            {f"{_BACKUP_FOLDER}/{n}": (drive / n).read_bytes() for n in foreign}, drive, sync=True
        )
        for name in foreign:
            (drive / name).unlink()
        notes.append(f"Moved {', '.join(foreign)} into {_BACKUP_FOLDER}/.")
    write_image(image, drive, sync=True)
    if not extension and (drive / EXTENSION_FILE).exists():
        notes.append(f"The board still runs its {EXTENSION_FILE}. Delete that file to remove it.")
    notes.append(f"Flashed {role} {node_id} on {drive}. Eject the drive, then reset the board.")
    settings = board_settings.resolve(settings)
    if missing := board_settings.missing_for_radio(settings):
        notes.append(f"The radio stays off until you --set {', '.join(missing)}.")
    elif role == "satellite" and settings["silence_min"]:
        notes.append(
            f"It keeps silent for {settings['silence_min']} minutes after each reset, as after "
            "deployment. For the bench, --set silence_min=0."
        )
    return notes
