"""Checks of a board's drive: CircuitPython, settings, key and firmware."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flycube_ground.firmware_image import Image, build_image, loader_files
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_tools.board_drives import check_drive, is_flashed
from flycube_tools.doctor.finding import Finding
from flycube_tools.flashing import RIVAL_ENTRY_POINTS, flashed_settings, running_slot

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


def check_flashed_drive(drive: Path, keys: Path | None) -> Iterator[Finding]:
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
