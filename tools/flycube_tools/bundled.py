"""Finds a mission or a sweep that is given as a file, or by a bundled one's name."""

from pathlib import Path

from flycube_payload.errors import InputError
from flycube_payload.settings_errors import suggest


def bundled_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def file_or_bundled(source: str, folder: Path, kind: str) -> Path:
    bundled = bundled_in(folder)
    if Path(source).is_file():
        return Path(source)
    if source in bundled:
        return bundled[source]
    raise InputError(
        f"{source} is neither a {kind} file nor a bundled {kind}.{suggest(source, bundled)} "
        f"Bundled: {', '.join(bundled)}."
    )
