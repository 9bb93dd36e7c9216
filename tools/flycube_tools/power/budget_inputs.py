"""Turns the options of `flycube power budget` into duty cycles, draws and a supply."""

import math
from pathlib import Path

from pydantic import ValidationError

from flycube_payload.errors import InputError
from flycube_payload.power.profile import MODES, PowerProfile
from flycube_payload.settings.power import PowerSettings
from flycube_tools.mission import Mission
from flycube_tools.mission_file import load_mission
from flycube_tools.run_folder import MISSION_FILE, SUMMARY_FILE, read_summary

_ROUNDING = 1e-9


def parse_duties(texts: list[str]) -> dict[str, float]:
    given: dict[str, float] = {}
    for text in texts:
        name, _, number = text.partition("=")
        mode = name.strip().lower().replace("_", "-")
        if mode not in MODES:
            raise InputError(f"{name!r} is not a mode. There are: {', '.join(MODES)}.")
        if mode in given:
            raise InputError(f"--duty gives {mode} twice.")
        try:
            given[mode] = float(number)
        except ValueError:
            given[mode] = math.nan
        if not 0 <= given[mode] <= 1:
            raise InputError(
                f"--duty takes a fraction from 0 to 1, as in {mode}=0.2, not {text!r}."
            )
    total = sum(given.values())
    if total > 1 + _ROUNDING:
        raise InputError(f"The --duty fractions add up to {total:.10g}, which is more than 1.")
    duties = dict.fromkeys(MODES, 0.0) | given
    duties["idle"] += max(0.0, round(1 - total, 12))
    return duties


def read_run(folder: Path) -> tuple[dict[str, float], PowerProfile]:
    """One satellite's mean duty cycles, and the draws that the run was charged."""
    summary = read_summary(folder)
    try:
        times_s = {mode: float(summary["mode_time_s"][mode]) for mode in MODES}
        draw_mw = {mode: float(summary["draw_mw"][mode]) for mode in MODES}
        duties = {mode: time_s / sum(times_s.values()) for mode, time_s in times_s.items()}
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        raise InputError(
            f"{folder / SUMMARY_FILE} does not give the time in each mode. Run the mission again."
        ) from None
    return duties, PowerProfile(f"the {summary.get('fidelity')} run in {folder}", draw_mw)


def chosen_mission(source: str | None, run: Path | None) -> Mission | None:
    if source is None and run is not None and (run / MISSION_FILE).is_file():
        source = str(run / MISSION_FILE)
    return None if source is None else load_mission(source)


def power_settings(mission: Mission | None, **options: float | None) -> PowerSettings:
    """The mission's, under any options that were given."""
    given = {name: value for name, value in options.items() if value is not None}
    settings = (mission.power.model_dump() if mission else {}) | given
    if given and settings.get("generation_w") is None:
        raise InputError("A battery needs --generation-w, what the panels give on average.")
    try:
        return PowerSettings.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} cannot be {first['input']:g}. {first['msg']}.") from None
