"""Finds a user's own network, algorithm or codec, named `module:function`. Does not load PyTorch.

A model file names its network too, and may come from anyone. So code is imported only for a name
that the user has vouched for, by running a mission with it or through the environment.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

TRUST_VARIABLE = "FLYCUBE_TRUST_MODEL"

#: The names vouched for in this process, each with the folders of its missions.
_trusted: dict[str, list[Path]] = {}


def trust(name: str, *folders: Path) -> None:
    """Allow `name` to be imported, from the usual places or these folders."""
    known = _trusted.setdefault(name, [])
    known.extend(folder.resolve() for folder in folders if folder.resolve() not in known)


def trust_plan(plan: Plan, *folders: Path) -> None:
    """Allow all the code that `plan` names to be imported, from the usual places or these folders.

    A worker process that is given only a validated mission calls this before it flies, with the
    `code_folders` of the process that loaded the mission.
    """
    for name in plan.own_code.values():
        trust(name, *folders)


def code_folders(plan: Plan) -> list[Path]:
    """Where this process looks for the plan's code, after the installed packages."""
    return _folders(*plan.own_code.values())


def code_files(plan: Plan) -> dict[str, Path]:
    """The user's modules, by their paths beside a copy of the mission. Not installed packages."""
    found: dict[str, Path] = {}
    for name in plan.own_code.values():
        top = name.partition(":")[0].partition(".")[0]
        for folder in _folders(name):
            if files := [*folder.glob(f"{top}.py"), *folder.glob(f"{top}/**/*.py")]:
                found |= {file.relative_to(folder).as_posix(): file for file in files}
                break
    return found


def _folders(*names: str) -> list[Path]:
    vouched = [folder for name in names for folder in _trusted.get(name, ())]
    return list(dict.fromkeys([*vouched, Path.cwd()]))


def find_function(key: str, name: str) -> Callable[..., object]:
    """`key` is the setting that holds `name`, for messages."""
    if name not in _trusted and os.environ.get(TRUST_VARIABLE) != name:
        raise InputError(
            f"This model's network is the Python code {name}, which loading it would run. "
            f"If you trust that code, set {TRUST_VARIABLE}={name}."
        )
    module_name, function_name = name.split(":")
    folders = [str(folder) for folder in _folders(name)]
    # Last, so that a stray file there cannot hide an installed package.
    added = [folder for folder in folders if folder not in sys.path]
    sys.path.extend(added)
    try:
        module = import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise InputError(
                f"{key}: the module {module_name} is not installed, on PYTHONPATH or in "
                f"{' or '.join(folders)}."
            ) from error
        raise InputError(f"{key}: importing {module_name} failed: {error!r}.") from error
    finally:
        for folder in added:
            sys.path.remove(folder)
    function: Callable[..., object] | None = getattr(module, function_name, None)
    if not callable(function):
        origin = getattr(module, "__file__", None) or module_name
        raise InputError(f"{key}: {origin} has no function {function_name}.")
    return function
