"""The folder that a run leaves behind."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flycube_payload.errors import InputError, refuse_newer

MISSION_FILE = "mission.toml"
MODEL_FILE = "model.safetensors"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
NEW_TILES_FILE = "new_tiles.json"
SUMMARY_VERSION = 1
RUNS = Path("runs")


@contextmanager
def claim(out: Path | None, name: str, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield a run's folder and a draft folder, whose files move there if the block succeeds.

    A run that fails therefore leaves an earlier one whole, and no half result.
    """
    is_new = out is None or not out.exists()
    folder = _unused_folder(name) if out is None else _chosen_folder(out, overwrite)
    try:
        # Inside the folder, so that a second run finds it taken and a read-only one fails now.
        with TemporaryDirectory(prefix="unfinished-", dir=folder) as draft:
            yield folder, Path(draft)
            for optional in (NEW_TILES_FILE, MODEL_FILE):  # Not every run writes these.
                if not Path(draft, optional).exists():
                    (folder / optional).unlink(missing_ok=True)
            for path in Path(draft).iterdir():
                path.replace(folder / path.name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _unused_folder(name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    stem = "".join(letter if letter.isalnum() else "-" for letter in name)[:80].strip("-") or "run"
    for number in count(1):
        folder = RUNS / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _chosen_folder(out: Path, overwrite: bool) -> Path:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out needs a folder, and {out} is a file.")
    out.mkdir(parents=True, exist_ok=True)
    if not overwrite and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose another --out, or add --overwrite.")
    return out


def model_path(folder: Path) -> Path:
    """The model in a run's folder or in a payload's, once its format is known to be ours."""
    if not (folder / MODEL_FILE).is_file():
        if (folder / SUMMARY_FILE).is_file() and read_summary(folder).get("accuracy", 0) is None:
            raise InputError(f"{folder} has no model: its run was timing-only, or closed no round.")
        raise InputError(f"{folder} is not a run's folder: it has no {MODEL_FILE}.")
    if (folder / SUMMARY_FILE).is_file():
        read_summary(folder)
    return folder / MODEL_FILE


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / SUMMARY_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {SUMMARY_FILE}.")
    try:
        summary: dict[str, Any] = json.loads(path.read_bytes())
        version = int(summary["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a run's summary.") from error
    refuse_newer(path, version, SUMMARY_VERSION)
    return summary
