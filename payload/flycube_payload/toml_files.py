"""Reads the versioned TOML files that users write: missions, sweeps, benches and profiles."""

import io
import tomllib
from pathlib import Path
from typing import Any

from flycube_payload.errors import InputError, refuse_newer

MAX_FILE_BYTES = 2_000_000
_BACKSLASH_ADVICE = "Write a Windows path with / or in 'single quotes'."


def read_toml(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """`kind` names the file in messages, such as "bench file"."""
    return parse_toml(toml_text(path, kind), f"The {kind} {path}", newest_version)


def toml_text(path: Path, kind: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is no {kind}: it is over the limit of {MAX_FILE_BYTES // 10**6} MB."
            )
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"The {kind} {path} is not UTF-8 text. Save it as UTF-8; in PowerShell, "
            "use `| Out-File -Encoding utf8` in place of `>`."
        ) from error


def written_path(text: str, key: str, folder: Path) -> Path:
    """The path that a file in `folder` means, also if it was written on Windows."""
    # In "data\tiles", TOML reads a tab.
    if any(letter < " " for letter in text):
        raise InputError(f"{key} = {text!r} holds a control character. {_BACKSLASH_ADVICE}")
    try:
        return folder / Path(text if text[:1] == "/" else text.replace("\\", "/")).expanduser()
    except RuntimeError:
        raise InputError(f"{key} = {text!r} starts at an unknown home folder.") from None


def parse_toml(text: str, origin: str, newest_version: int) -> dict[str, Any]:
    """`origin` starts each message."""
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{origin} is not valid TOML: it is nested too deeply.") from None
    except ValueError as error:
        is_escape = str(error).startswith(("Unescaped", "Invalid hex", "Escaped"))
        advice = f" {_BACKSLASH_ADVICE}" if is_escape else ""
        raise InputError(f"{origin} is not valid TOML: {error}.{advice}") from error
    # Checked first, because a newer file's unknown keys would hide the real cause.
    refuse_newer(origin, document.get("format_version"), newest_version)
    return document
