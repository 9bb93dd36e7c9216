"""Reads the versioned TOML files that users write: missions, sweeps, benches and profiles."""

import tomllib
from pathlib import Path
from typing import Any

from flycube_payload.errors import InputError


def read_toml(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """`kind` names the file in messages, such as "bench file"."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {kind} {path} is not UTF-8 text. Save it as UTF-8.") from error
    return parse_toml(text, f"The {kind} {path}", newest_version)


def parse_toml(text: str, origin: str, newest_version: int) -> dict[str, Any]:
    """`origin` starts each message."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid TOML: {error}.") from error
    # Checked first, because a newer file's unknown keys would hide the real cause.
    version = document.get("format_version")
    if isinstance(version, int) and version > newest_version:
        raise InputError(
            f"{origin} has format {version}; this release reads {newest_version}. Upgrade FLyCube."
        )
    return document
