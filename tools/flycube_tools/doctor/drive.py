"""Checks of a board's drive: CircuitPython, settings, key and firmware."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flycube_ground.firmware_image import Image, build_image, loader_files
from flycube_ground.logger_image import logger_files
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_tools import drive_changes
from flycube_tools.board_drives import check_drive, check_pico_drive, is_flashed, is_logger, is_pico
from flycube_tools.doctor.finding import Finding
from flycube_tools.flashing import (
    RIVAL_ENTRY_POINTS,
    flashed_logger_settings,
    flashed_settings,
    running_slot,
)

_FLASH = "Run `flycube flash`, eject the drive and reset the board."


def _differences(drive: Path, image: Image) -> list[str]:
    """Among the loader and the slot that boots. The spare slot may hold anything."""
    slot = running_slot(drive)
    wanted = {drive / name: content for name, content in loader_files().items()}
    wanted |= {slot / n: image[n] for n in image if n.startswith("lib/")}
    wrong = [drive / name for name in RIVAL_ENTRY_POINTS if (drive / name).is_file()]
    # A slot's files are padded with newlines.
    wrong += [
        path
        for path, content in wanted.items()
        if not path.is_file() or path.read_bytes().rstrip(b"\n") != content.rstrip(b"\n")
    ]
    return [path.relative_to(drive).as_posix() for path in wrong]


def _check_logger(drive: Path) -> Iterator[Finding]:
    found = partial(Finding, f"Drive {drive}")
    mend = "Run `flycube flash --role power-logger`, eject the drive and plug it in again."
    try:
        if board := check_pico_drive(drive):
            yield found("circuitpython", "ok", f"{board.circuitpython} on {board.board_id}")
        if not is_logger(drive):
            yield found("firmware", "fault", "This Pico has not been flashed.", mend)
            return
        files = logger_files(flashed_logger_settings(drive))
    except InputError as error:
        yield found("power logger", "fault", str(error))
        return
    changes = drive_changes.plan(files, drive, RIVAL_ENTRY_POINTS)
    if wrong := changes.removals + [name for name in changes.writes if name.endswith(".py")]:
        yield found("firmware", "fault", f"Not as in this release: {', '.join(wrong)}.", mend)
    else:
        yield found("firmware", "ok", "This release's power logger.")


def check_flashed_drive(drive: Path, keys: Path | None) -> Iterator[Finding]:
    if is_pico(drive) or is_logger(drive):
        yield from _check_logger(drive)
        return
    found = partial(Finding, f"Drive {drive}")
    try:
        if board := check_drive(drive):
            yield found("circuitpython", "ok", f"{board.circuitpython} on {board.board_id}")
    except InputError as error:
        yield found("circuitpython", "fault", str(error))
        return
    if not is_flashed(drive):
        yield found("firmware", "fault", "It has not been flashed.", _FLASH)
        return
    try:
        settings = flashed_settings(drive)
    except InputError as error:
        yield found("settings", "fault", str(error))
        return
    yield found("settings", "ok", f"{settings['role']} {settings['node_id']}")
    if settings["bench"] == "yes":
        mend = "Before flight, flash it with --set bench=no."
        yield found("bench", "warning", "It accepts bench-only commands.", mend)
    try:
        key = read_key(running_slot(drive))
    except InputError:
        yield found("key", "fault", "Its key is missing or damaged.", _FLASH)
        return
    if keys and key.file_text() != read_key(keys).file_text():
        yield found("key", "fault", f"It was flashed with another key than {keys}.", _FLASH)
    elif keys:
        yield found("key", "ok", f"The one in {keys}.")
    if wrong := _differences(drive, build_image(settings, key)):
        names = ", ".join(wrong[:4]) + (f" and {len(wrong) - 4} more" if wrong[4:] else "")
        yield found("firmware", "fault", f"Not as in this release: {names}.", _FLASH)
    else:
        yield found("firmware", "ok", "This release's.")
