"""Makes a constellation's key. There is no default one."""

import os
import secrets
from pathlib import Path

from flycube_bus.settings import KEY_FILE
from flycube_payload.errors import InputError
from flycube_payload.link.keys import KEY_BYTES, Key


def new_key(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / KEY_FILE
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(
            f"{path} exists. Replacing it would lock you out of every board that has it, "
            "so name another folder."
        ) from None
    with os.fdopen(descriptor, "w") as file:
        file.write(Key(secrets.token_bytes(KEY_BYTES)).file_text())
        file.flush()
        os.fsync(descriptor)
    _hide_from_git(folder)
    return path


def _hide_from_git(folder: Path) -> None:
    path = folder / ".gitignore"
    rules = path.read_bytes().splitlines() if path.exists() else []
    if KEY_FILE.encode() not in rules:
        path.write_bytes(b"\n".join([*rules, KEY_FILE.encode(), b""]))
