"""Reads sweep files, and finds the bundled ones."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from pydantic import Field, ValidationError

from flycube_payload.errors import InputError
from flycube_payload.settings import Section
from flycube_payload.settings_errors import explain, settings_of, suggest
from flycube_payload.toml_files import read_toml
from flycube_tools.bundled import file_or_bundled
from flycube_tools.mission import Mission
from flycube_tools.mission_file import anchor_paths, parse_override

FORMAT_VERSION = 1
MAX_RUNS = 20_000
#: Not a mission key: it sets `satellites` to so many times `orbits.planes`.
PER_PLANE = "satellites_per_plane"
_BUNDLED = Path(__file__).with_name("bundled")
_MISSION_KEYS = {*dict(settings_of(Mission)), PER_PLANE}
#: Tables whose keys are the user's own, such as `algorithm.options`.
_OPEN_TABLES = tuple(f"{k}." for k, f in settings_of(Mission) if get_origin(f.annotation) is dict)

#: Mission settings by dotted key.
Settings = dict[str, Any]


class Goal(Section):
    deadline_h: float | None = Field(default=None, gt=0)
    power_mw: float | None = Field(default=None, gt=0)
    accuracy: float | None = Field(default=None, gt=0, le=1)
    contributors: float | None = Field(default=None, gt=0)


class Comparison(Section):
    title: str
    metric: str
    along: str
    by: str | None = None
    where: dict[str, Any] = Field(default={})


class _SweepFile(Section):
    format_version: Literal[1] = 1
    description: str = ""
    mission: str
    seeds: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    settings: dict[str, Any] = Field(default={})
    axes: dict[str, Any] = Field(default={})
    goal: Goal | None = None
    comparisons: tuple[Comparison, ...] = ()


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str
    folder: Path
    mission: str
    settings: Settings
    #: What each label of each axis sets, in the file's order.
    axes: dict[str, dict[str, Settings]]
    #: Labelled in the same way.
    seeds: dict[str, Settings]
    goal: Goal | None
    comparisons: tuple[Comparison, ...]
    #: Only from `flycube compare`: what each label of its one axis changes in the mission.
    adjustments: dict[str, str] = field(default_factory=dict)


def load_sweep(source: str, overrides: Iterable[str] = (), data: Path | None = None) -> Sweep:
    """An override that names an axis, or `seed`, replaces its values."""
    path = file_or_bundled(source, _BUNDLED, "sweep")
    try:
        file = _SweepFile.model_validate(read_toml(path, "sweep file", FORMAT_VERSION))
    except ValidationError as error:
        raise InputError(f"The sweep {source} cannot run.\n{explain(error, _SweepFile)}") from error
    folder = path.resolve().parent
    axes = {name: _axis(name, values, folder) for name, values in _named_axes(file.axes)}
    sweep = Sweep(
        path.stem,
        file.description,
        folder,
        str(folder / file.mission) if (folder / file.mission).is_file() else file.mission,
        _settings(file.settings, folder),
        axes,
        {"": {}} if file.seeds is None else _axis("seed", list(file.seeds), folder),
        file.goal,
        tuple(_checked(comparison, axes) for comparison in file.comparisons),
    )
    _refuse_clashes(sweep)
    sweep = with_overrides(sweep, overrides, data)
    runs = prod(map(len, [*sweep.axes.values(), sweep.seeds]))
    if runs > MAX_RUNS:
        raise InputError(f"The sweep {source} has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    return sweep


def with_overrides(sweep: Sweep, overrides: Iterable[str], data: Path | None) -> Sweep:
    for override in overrides:
        for key, value in _flat(dict([parse_override(override)])):
            sweep = _overridden(sweep, key, value)
    return sweep if data is None else _overridden(sweep, "dataset", str(data))


def nested(settings: Settings) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in settings.items():
        *tables, name = key.split(".")
        table = document
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise InputError(f"Cannot set {key}: {part} is a value, not a table.")
        table[name] = value
    return document


def anchored(document: Mapping[str, Any], folder: Path) -> Settings:
    """By dotted key, with paths taken from `folder`."""
    whole = nested(dict(_flat(document)))
    anchor_paths(whole, folder)
    return dict(_flat(whole))


def _flat(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _is_setting(key: str) -> bool:
    return key in _MISSION_KEYS or key.startswith(_OPEN_TABLES)


def _settings(document: Mapping[str, Any], folder: Path) -> Settings:
    settings = anchored(document, folder)
    for key in settings:
        if not _is_setting(key):
            raise InputError(f"{key} is not a mission's setting.{suggest(key, _MISSION_KEYS)}")
    return settings


def _named_axes(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, values in table.items():
        if name == "seed":
            raise InputError("seed is not an axis. Write seeds = [0, 1, 2] above the first table.")
        is_table = isinstance(values, dict) and values
        # TOML reads an unquoted `orbits.planes = [1, 2]` as a table too.
        if is_table and all(isinstance(value, list) for value in values.values()):
            yield from _flat(values, f"{name}.")
        else:
            yield name, values


def _axis(name: str, values: Any, folder: Path) -> dict[str, Settings]:
    if values and isinstance(values, list):
        axis = {_label(value): _settings({name: value}, folder) for value in values}
        if len(axis) < len(values):
            raise InputError(f"{name} has the same value twice.")
        return axis
    if values and isinstance(values, dict) and all(isinstance(v, dict) for v in values.values()):
        return {label: _settings(settings, folder) for label, settings in values.items()}
    raise InputError(f"{name} needs a list of values, or a table of settings for each label.")


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _labels(name: str, values: Any, known: Iterable[str]) -> list[str]:
    labels = [_label(value) for value in (values if isinstance(values, list) else [values])]
    if not labels or set(labels) - set(known):
        raise InputError(f"{name} cannot be {values!r}. It has: {'; '.join(known)}.")
    return labels


def _keys(axis: Mapping[str, Settings]) -> set[str]:
    return {_target(key) for settings in axis.values() for key in settings}


def _target(key: str) -> str:
    return "satellites" if key == PER_PLANE else key


def _refuse_clashes(sweep: Sweep) -> None:
    owners: dict[str, str] = {}
    for name, axis in (*sweep.axes.items(), ("seeds", sweep.seeds)):
        for key in sorted(_keys(axis)):
            if owners.setdefault(key, name) != name:
                raise InputError(f"The axes {owners[key]} and {name} both set {key}.")


def _overridden(sweep: Sweep, key: str, value: Any) -> Sweep:
    values = value if isinstance(value, list) else [value]
    if key == "seed":
        return replace(sweep, seeds=_axis(key, values, Path.cwd()))
    if axis := sweep.axes.get(key):
        if _is_setting(key):
            axis = _axis(key, values, Path.cwd())
        else:
            axis = {label: axis[label] for label in _labels(key, value, axis)}
        return replace(sweep, axes=sweep.axes | {key: axis})
    for name, axis in sweep.axes.items():
        if _target(key) in _keys(axis):
            raise InputError(f"The axis {name} sets {key}. Choose its values: --set {name}=VALUE.")
    kept = {old: held for old, held in sweep.settings.items() if _target(old) != _target(key)}
    return replace(sweep, settings=kept | _settings({key: value}, Path.cwd()))


def _checked(comparison: Comparison, axes: Mapping[str, Mapping[str, Settings]]) -> Comparison:
    where = dict(_flat(comparison.where))
    for name in (comparison.along, comparison.by, *where):
        if name is not None and name not in axes:
            raise InputError(f"{comparison.title}: {name} is not an axis.{suggest(name, axes)}")
    labels = {name: _labels(name, values, axes[name]) for name, values in where.items()}
    return comparison.model_copy(update={"where": labels})
