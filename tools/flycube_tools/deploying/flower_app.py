"""A Flower app's files, and the data that it reads for itself, by their paths in a release."""

import os
from pathlib import Path
from typing import Any

from flycube_bus.settings import KEY_FILE
from flycube_payload.errors import InputError
from flycube_tools.mission import Mission

_LEFT_OUT = ("__pycache__", "runs", KEY_FILE)
_MAX_MIB = 1024


def attach_app(mission: Mission, settings: dict[str, Any]) -> dict[str, Path]:
    """Points `settings` at the copies of the files that it returns."""
    if (app := mission.flower.app) is None:
        return {}
    if not (app / "pyproject.toml").is_file():
        raise InputError(f"flower.app: {app} is no Flower app. It has no pyproject.toml.")
    settings["flower"]["app"] = "flower_app"
    files = _files(app, "flower_app")
    if (data := mission.dataset) and mission.flower.data_key:
        if mission.algorithm.name != "flower":
            raise InputError(
                "A Pi gets its share of --data as tiles, and not the files that flower.data_key "
                "would name. Put the app's data in its folder, and leave that key out."
            )
        settings["dataset"] = f"data/{data.name}"
        files |= _files(data, settings["dataset"])
    return files


def _files(source: Path, name: str) -> dict[str, Path]:
    if source.is_file():
        found = {name: source}
    else:
        found = {}
        for folder, folders, files in os.walk(source, followlinks=True):
            folders[:] = sorted(one for one in folders if _is_wanted(Path(folder, one)))
            for path in filter(_is_wanted, (Path(folder, one) for one in sorted(files))):
                found[f"{name}/{path.relative_to(source).as_posix()}"] = path
    if sum(path.stat().st_size for path in found.values()) > _MAX_MIB * 2**20:
        raise InputError(f"{source} holds more than the {_MAX_MIB} MiB that a Pi is sent.")
    return found


def _is_wanted(path: Path) -> bool:
    is_environment = (path / "pyvenv.cfg").exists()
    return path.exists() and not (path.name[0] == "." or path.name in _LEFT_OUT or is_environment)
