"""`flycube flash`: checks the drive and the settings, then writes the image."""

import contextlib
import errno
import json
import os
from binascii import crc32
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flycube_bus import settings as board_settings
from flycube_bus import slots
from flycube_bus.power_logger import settings as logger_settings
from flycube_ground.firmware_image import EXTENSION_FILE, build_image, drive_files
from flycube_ground.logger_image import logger_files
from flycube_payload.errors import InputError, NewerFormat, refuse_newer
from flycube_payload.link.keys import read_key
from flycube_tools import drive_changes
from flycube_tools.board_drives import (
    check_drive,
    check_pico_drive,
    find_drive,
    find_pico,
    is_flashed,
    is_logger,
)
from flycube_tools.command_values import parse_value
from flycube_tools.commanding import load_extension

_ROLES = ("satellite", "ground")
LOGGER_ROLE = "power-logger"
#: Of a slot record, before its CRC. The loader fixes this for good.
_RECORD_BYTES = 10
#: CircuitPython may run these in place of ours.
RIVAL_ENTRY_POINTS = ("boot.txt", "code.txt", "safemode.txt")
_READ_ONLY = (
    "The firmware owns the drive during an update, and gives it back at the next reset: press "
    "reset or send `flycube cmd reset --yes`. Then mount the drive so that you can write to it."
)


def running_slot(drive: Path) -> Path:
    """The folder whose firmware, settings and key the board boots. Updates change which."""
    # The loader's own code decides, and it reads from the working folder.
    with contextlib.chdir(drive):
        return drive / slots.ROOTS[slots.confirmed_slot()]


def _kept_extension(drive: Path) -> bytes | None:
    path = running_slot(drive) / EXTENSION_FILE
    content = path.read_bytes() if path.is_file() else b""
    # A slot with no extension may hold a blank file, as room for one.
    return content.rstrip(b"\n") + b"\n" if content.strip() else None


def _refuse_newer_records(drive: Path) -> None:
    """The loader takes them for empty, so we would read, and keep, the wrong slot's settings."""
    for path in filter(Path.is_file, (drive / name for name in slots.RECORD_FILES)):
        record = path.read_bytes()
        body, check = record[:_RECORD_BYTES], record[_RECORD_BYTES:][:4]
        if check == crc32(body).to_bytes(4):
            refuse_newer(path, body[0], slots.FORMAT_VERSION)


def _read_settings(path: Path, newest_version: int) -> dict[str, Any]:
    given: dict[str, Any] = json.loads(path.read_bytes())
    refuse_newer(path, given.get("format"), newest_version)
    return given


def flashed_settings(drive: Path) -> dict[str, Any]:
    _refuse_newer_records(drive)
    path = running_slot(drive) / board_settings.SETTINGS_FILE
    try:
        return board_settings.resolve(_read_settings(path, board_settings.FORMAT_VERSION))
    except (FileNotFoundError, ValueError, AttributeError) as error:
        raise InputError(f"{path} cannot be used: {error}. Flash the board again.") from None


def parse_settings(overrides: Sequence[str]) -> dict[str, Any]:
    known = {field.name: field for field, _ in board_settings.FIELDS[2:]}
    settings = {}
    for override in overrides:
        name, _, text = override.partition("=")
        if name not in known:
            raise InputError(f"{name} is not a board setting. There are: {', '.join(known)}.")
        settings[name] = parse_value(known[name], text)
    return settings


def _check_role(role: str) -> None:
    if role not in _ROLES:
        raise InputError(f"{role} is not a role. There are: {', '.join(_ROLES)}, {LOGGER_ROLE}.")


def _rehearse(changes: drive_changes.Changes) -> list[str]:
    return [
        *(f"Would back up and remove {name}" for name in changes.removals),
        *(
            f"Would {'back up and replace' if name in changes.displaced else 'write'} {name}"
            for name in changes.writes
        ),
        f"Dry run: {len(changes.writes)} files differ on {changes.drive}. Nothing was written.",
    ]


def _write(changes: drive_changes.Changes, backups: Path, label: str) -> list[str]:
    notes = []
    if changes.displaced:
        folder = drive_changes.back_up(changes, backups, label)
        notes.append(f"The files that are replaced have been copied to {folder}.")
    try:
        drive_changes.apply(changes)
    except OSError as error:
        # Windows only reveals a read-only drive here.
        advice = _READ_ONLY if error.errno in (errno.EROFS, errno.EACCES) else "Flash again."
        failure = f"Writing to {changes.drive} failed: {error.strerror}. {advice}"
        raise InputError(" ".join([failure, *notes])) from None
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None
    return [*notes, f"Wrote and verified {len(changes.writes)} files; the rest were up to date."]


def _radio_notes(settings: dict[str, Any]) -> list[str]:
    if missing := board_settings.missing_for_radio(settings):
        return [f"The radio stays off until you --set {', '.join(missing)}."]
    if settings["role"] == "satellite" and settings["silence_min"]:
        return [
            f"It keeps silent for {settings['silence_min']} minutes after each reset, as after "
            "deployment. For the bench, --set silence_min=0."
        ]
    return []


def flashed_logger_settings(drive: Path) -> dict[str, Any]:
    path = drive / logger_settings.SETTINGS_FILE
    try:
        return logger_settings.resolve(_read_settings(path, logger_settings.FORMAT_VERSION))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} cannot be used: {error}. Delete it, and flash again.") from None


def flash_logger(
    drive: Path | None, overrides: Sequence[str], backups: Path, dry_run: bool = False
) -> list[str]:
    """As `flash_drive`. A logger has no identity, and is never given the key."""
    drive = drive or find_pico()
    board = check_pico_drive(drive)
    settings = flashed_logger_settings(drive) if is_logger(drive) else {}
    settings |= {name: text for name, _, text in (one.partition("=") for one in overrides)}
    changes = drive_changes.plan(logger_files(settings), drive, RIVAL_ENTRY_POINTS)
    if not os.access(drive, os.W_OK):
        raise InputError(f"{drive} is read-only. Mount it so that you can write to it.")
    drive_changes.check_space(changes)
    if dry_run:
        return _rehearse(changes)
    then = "Eject it, then plug it in again." if board else "That is a folder and no board."
    return [*_write(changes, backups, LOGGER_ROLE), f"Flashed {LOGGER_ROLE} on {drive}. {then}"]


def flash_drive(
    drive: Path | None,
    role: str,
    node_id: int,
    keys: Path,
    overrides: Sequence[str],
    extension: Path | None,
    backups: Path,
    dry_run: bool = False,
) -> list[str]:
    """Returns what to tell the user. A board that is flashed again keeps its settings."""
    _check_role(role)
    drive = drive or find_drive()
    board = check_drive(drive)
    notes = []
    try:
        settings = flashed_settings(drive) if is_flashed(drive) else {}
    except NewerFormat as error:
        raise NewerFormat(f"{error} To go back, delete the drive's slot folders.") from None
    except InputError:
        settings = {}
        notes.append(f"{board_settings.SETTINGS_FILE} is damaged, so its settings are not kept.")
    settings |= parse_settings(overrides) | {"role": role, "node_id": node_id}
    source = None
    if extension:
        load_extension(extension)
        source = extension.read_bytes()
    elif source := _kept_extension(drive):
        path = running_slot(drive) / EXTENSION_FILE
        notes.append(f"The board keeps its extension. To remove it, delete {path} before flashing.")
    image = build_image(settings, read_key(keys), source)
    changes = drive_changes.plan(drive_files(image), drive, RIVAL_ENTRY_POINTS)
    if not os.access(drive, os.W_OK):
        raise InputError(f"{drive} is read-only. {_READ_ONLY}")
    drive_changes.check_space(changes)
    old_key = running_slot(drive) / board_settings.KEY_FILE
    if old_key.is_file() and old_key.read_bytes().strip() != image[old_key.name].strip():
        notes.append(f"The board's present key is not the one in {keys}.")
    if settings.get("bench") == "yes":
        notes.append("It accepts bench-only commands. Before flight, --set bench=no.")
    if dry_run:
        notes += _rehearse(changes)
    else:
        notes += _write(changes, backups, f"{role}-{node_id}")
        then = (
            "Eject the drive, then reset the board."
            if board
            else "That is a folder and no board: `flycube emulate --drive` boots it."
        )
        notes.append(f"Flashed {role} {node_id} on {drive}. {then}")
    return notes + _radio_notes(board_settings.resolve(settings))
