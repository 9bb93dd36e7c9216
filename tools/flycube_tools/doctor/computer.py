"""Checks of this computer: Python, the installed packages and the key."""

import os
import platform
import re
import struct
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from flycube_bus.settings import KEY_FILE
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_tools.doctor.finding import Finding

SUBJECT = "This computer"
_found = partial(Finding, SUBJECT)


def check_python() -> Finding:
    detail = f"{platform.python_version()}, {8 * struct.calcsize('P')}-bit"
    if struct.calcsize("P") < 8:
        return _found("python", "fault", detail, "torch needs a 64-bit system and Python.")
    return _found("python", "ok", detail)


def check_packages() -> Iterator[Finding]:
    pins = [re.fullmatch(r"([\w.-]+)==([\w.]+)", r) for r in metadata.requires("flycube") or ()]
    wrong = []
    for name, wanted in (pin.groups() for pin in pins if pin):
        mend = f"Run `pip install {name}=={wanted}`."
        try:
            # A CPU build of torch adds a local version, such as +cpu.
            installed = metadata.version(name).partition("+")[0]
        except metadata.PackageNotFoundError:
            wrong.append(_found("packages", "fault", f"{name} is not installed.", mend))
            continue
        if installed != wanted:
            # The drivers are copied to the board, and the firmware relies on their insides.
            is_driver = name.startswith("adafruit")
            detail = f"{name} is {installed}, not {wanted}."
            wrong.append(_found("packages", "fault" if is_driver else "warning", detail, mend))
    release = metadata.version("flycube")
    yield from wrong or [_found("packages", "ok", f"As flycube {release} pins them.")]


def check_keys(keys: Path | None) -> Finding:
    if keys is None:
        return _found("keys", "warning", "No key, so no radio or sensor is checked.", "Add --keys.")
    try:
        read_key(keys)
    except (InputError, OSError) as error:
        return _found("keys", "fault", str(error), "Name the folder that flashed the boards.")
    path = keys / KEY_FILE
    if os.name == "posix" and path.stat().st_mode & keys.stat().st_mode & 0o044:
        return _found("keys", "warning", "Other users can read it.", f"Run `chmod 600 {path}`.")
    return _found("keys", "ok", str(path))
