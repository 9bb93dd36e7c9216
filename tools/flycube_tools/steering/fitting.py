"""Fits learning settings to a fleet. They may come from anyone, so they name no file or code."""

from typing import Any

from flycube_payload.errors import InputError
from flycube_payload.settings_errors import suggest
from flycube_tools.mission import Mission
from flycube_tools.mission_file import bundled_missions, load_mission, validated

Settings = dict[str, Any]

_LEARNING = {"seed", "data", "model", "training", "features", "algorithm", "codec", "ground"}
#: Each node takes these from its own fleet file.
_PATHS = {"data": "new_tiles", "features": "backbone_file"}
_MAX_SYNTHETIC_PIXELS = 2**28


def portable(mission: Mission) -> Settings:
    """What goes up: the learning settings that are not defaults, less paths."""
    paths = {table: {key} for table, key in _PATHS.items()}
    return mission.model_dump(mode="json", include=_LEARNING, exclude=paths, exclude_defaults=True)


def bundled_settings(name: str) -> Settings:
    """Defaults too, lest the fleet's learner or codec show through. Its data settings do."""
    known = bundled_missions()
    if name not in known:
        raise InputError(f"No bundled mission is called {name!r}.{suggest(name, known)}")
    mission = load_mission(str(known[name]))
    data = mission.data.model_dump(mode="json", exclude_unset=True)
    return mission.model_dump(mode="json", include=_LEARNING) | {"data": data}


def laid_over(fleet: Mission, settings: Settings) -> Mission:
    """The fleet's own mission, changed key by key."""
    merged = portable(fleet)
    for key, value in settings.items():
        is_table = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if is_table else value
    return fitted(fleet, merged)


def fitted(fleet: Mission, settings: Settings) -> Mission:
    """The fleet with these learning settings in place of its own."""
    own = fleet.model_dump(mode="json")
    _refuse_path("dataset", settings.get("dataset"), own["dataset"])
    # An unknown key stays, so that it is refused by name.
    chosen = {key: value for key, value in own.items() if key not in _LEARNING}
    chosen = settings | chosen
    asked = validated(chosen, "that was sent")
    _refuse_code(fleet, asked)
    whole = asked.model_dump(mode="json")
    for table, key in _PATHS.items():
        _refuse_path(f"{table}.{key}", whole[table][key], own[table][key])
    whole["data"]["new_tiles"] = own["data"]["new_tiles"]
    if asked.features.backbone != "none":
        whole["features"]["backbone_file"] = fleet.features.backbone_file
    # A wait that suits a bench would end between two passes.
    whole["algorithm"]["reply_timeout_s"] = max(
        asked.algorithm.reply_timeout_s, fleet.algorithm.reply_timeout_s
    )
    pixels = asked.data.synthetic_tiles * asked.data.tile_px**2
    if fleet.dataset is None and pixels > _MAX_SYNTHETIC_PIXELS:
        raise InputError("Those tiles would fill the memory. Lower data.synthetic_tiles.")
    return validated(whole, "that was sent")


def _refuse_path(key: str, asked: object, own: object) -> None:
    if asked and asked != own:
        raise InputError(f"{key} names a path, which only the fleet's file may do.")


def _refuse_code(fleet: Mission, asked: Mission) -> None:
    for key, name in asked.own_code.items():
        if name != fleet.own_code.get(key):
            raise InputError(f"{key} names code to run, which only the fleet's file may do.")
    if asked.features.backbone not in ("none", fleet.features.backbone):
        raise InputError("features.backbone needs weights that the fleet's file does not name.")
