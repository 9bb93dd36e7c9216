"""Several algorithms on one mission, as a sweep whose one axis adapts the mission to each."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from statistics import fmean

from flycube_payload.errors import InputError
from flycube_payload.settings.exchange import ALGORITHM_NAMES, CODEC_NAMES
from flycube_payload.settings.ground_rounds import GROUND_ALGORITHMS
from flycube_payload.settings.own_code import names_code
from flycube_payload.settings_errors import settings_of, suggest
from flycube_tools.mission import Mission
from flycube_tools.mission_file import find_mission
from flycube_tools.sweeps.cells import mission_of, mission_settings
from flycube_tools.sweeps.sweep_file import Settings, Sweep, with_overrides

AXIS = "algorithm"
#: FELLO's default reach suits hundreds of satellites. Among fewer, its cluster is all in sight.
_ANY_DISTANCE_KM = 100_000
_DEFAULTS = {key: field.default for key, field in settings_of(Mission)}
#: What may follow a `+` in an algorithm's name.
_VARIANTS: dict[str, Settings] = {
    **{name: {"codec.name": name} for name in CODEC_NAMES},
    **{name: {"training.learner": name} for name in ("sgd", "closed-form")},
}
_GRADIENTS: Settings = {"training.learner": "sgd"}
_IN_SPACE: Settings = {"ground_station": False, "orbits.links": "all", "orbits.relay": True}
_NEEDS: dict[str, Settings] = {
    "alone": _GRADIENTS,
    "merge": {"training.learner": "closed-form"},
    "autoflsat": _IN_SPACE,
    **dict.fromkeys(GROUND_ALGORITHMS, _GRADIENTS | {"ground_station": True}),
    **dict.fromkeys(("fello", "fedrings", "fedavg-d"), _GRADIENTS | _IN_SPACE),
    "dsgd": _GRADIENTS | _IN_SPACE | {"training.local_steps": 1},
}
#: Settings that only tune a method. Orbits, radio and data are never given up to make one fit.
_TUNING = re.compile(
    r"(codec|model|ground|autoflsat|fello|fedrings)\.\w+|algorithm\.(server_rate|options)"
)


def comparison_of(
    source: str, algorithms: Sequence[str], overrides: Iterable[str] = (), data: Path | None = None
) -> Sweep:
    """Every algorithm gets as many gradient steps as the mission's own would take."""
    name = find_mission(source).stem
    bare = Sweep(name, "", Path.cwd(), source, {}, {}, {"": {}}, None, ())
    sweep = with_overrides(bare, overrides, data)
    given = mission_settings(sweep) | sweep.settings
    own = {"algorithm.name": _value(given, "algorithm.name")}
    reference, conflict = _fitted(given, own, name)
    if reference is None:
        raise InputError(f"The mission {source} cannot run.\n{conflict}")
    if reference.fidelity == "hardware":
        raise InputError("A comparison runs in virtual time. Add --set fidelity=emulated.")
    steps = round(reference.algorithm.rounds * _steps_in_a_round(reference))
    axis = {label: _changes(given, label, reference, steps) for label in algorithms}
    return replace(
        sweep,
        description=(
            f"Each algorithm gets the rounds that allow {steps:,} gradient steps among all "
            f"satellites, as do the mission's own {reference.algorithm.rounds:,}. "
            "One that reaches a limit is scored where it stands."
        ),
        settings={"stop_at_limit": True} | sweep.settings,
        axes={AXIS: axis},
        adjustments={label: _named(changes, given) for label, changes in axis.items()},
    )


def _changes(given: Settings, label: str, reference: Mission, steps: int) -> Settings:
    algorithm, *variants = label.split("+")
    if algorithm not in ALGORITHM_NAMES and not names_code(algorithm):
        raise InputError(
            f"{algorithm} is not an algorithm.{suggest(algorithm, ALGORITHM_NAMES)} "
            f"Choose from: {', '.join(ALGORITHM_NAMES)}."
        )
    asked: Settings = {"algorithm.name": algorithm}
    for variant in variants:
        if variant not in _VARIANTS:
            raise InputError(f"{label}: after + comes one of {', '.join(_VARIANTS)}.")
        asked |= _VARIANTS[variant]
    changes = _needs(given, algorithm) | asked
    mission, _ = _fitted(given, changes, reference.name, kept=asked)
    if mission and _has_gradient_rounds(mission):
        rounds = ceil(round(steps / _steps_in_a_round(mission), 6))
        changes["algorithm.rounds"] = rounds
        # As many points on each curve, and as much time spent on scoring.
        changes["score_every"] = ceil(reference.score_every * rounds / reference.algorithm.rounds)
    elif mission:
        changes["score_every"] = 1
    return changes


def _needs(given: Settings, algorithm: str) -> Settings:
    needs = dict(_NEEDS.get(algorithm, {}))
    if algorithm in GROUND_ALGORITHMS:
        selects = algorithm in ("fedavg-sat", "fedprox-sat")
        if not (selects and _value(given, "ground.selection") == "intra-sl"):
            needs["orbits.links"] = "none"
    has_positions = _value(given, "orbits.source") in ("walker", "elements")
    is_new_to_fello = algorithm == "fello" != _value(given, "algorithm.name")
    if is_new_to_fello and has_positions and "fello.max_distance_km" not in given:
        needs["fello.max_distance_km"] = _ANY_DISTANCE_KM
    return needs


def _fitted(
    given: Settings, changes: Settings, name: str, kept: Iterable[str] = ()
) -> tuple[Mission | None, str]:
    """Adds to `changes` the default of each tuning setting that the mission then refuses."""
    while True:
        settings = given | changes
        mission, conflict = mission_of(dict(settings), name)
        # A refusal names the settings at fault, so no second list of them is kept here.
        named = (match[0] for match in _TUNING.finditer(conflict))
        spare = (key for key in named if key in _DEFAULTS and key not in {*changes, *kept})
        refused = next((key for key in spare if _differs(given, key, _DEFAULTS[key])), None)
        if mission or refused is None:
            return mission, conflict
        changes[refused] = _DEFAULTS[refused]


def _steps_in_a_round(mission: Mission) -> float:
    return _trainers_in_a_round(mission) * mission.training.local_steps


def _trainers_in_a_round(mission: Mission) -> float:
    """`alone` counts as all, so that its one satellite trains as long as each of the others'."""
    if mission.algorithm.name == "fello":
        from flycube_payload.algorithms.edge.clusters import clusters_of

        with suppress(InputError):  # The run will say why there are no clusters.
            return max(1, fmean(len(cluster.clients) for cluster in clusters_of(mission)))
    ground = mission.ground
    fewer = {
        "quafl": 1,
        "fedsat": 1,
        "fedavg-sat": ground.clients,
        "fedprox-sat": ground.clients,
        "fedbuff-sat": ground.buffer,
    }
    return min(mission.satellites, fewer.get(mission.algorithm.name, mission.satellites))


def _has_gradient_rounds(mission: Mission) -> bool:
    name = mission.algorithm.name
    is_one_sum = mission.training.learner == "closed-form" and name in ("merge", "autoflsat")
    return not is_one_sum and name != "flower"


def _value(given: Settings, key: str) -> object:
    return given.get(key, _DEFAULTS[key])


def _differs(given: Settings, key: str, value: object) -> bool:
    """An open table, such as `codec.options`, is given by its keys."""
    return _value(given, key) != value or any(name.startswith(f"{key}.") for name in given)


def _named(changes: Settings, given: Settings) -> str:
    def name(key: str, value: object) -> str:
        is_reset = _TUNING.match(key) and value == _DEFAULTS[key]
        return f"default {key}" if is_reset else f"{key} = {json.dumps(value)}"

    return ", ".join(
        name(key, value)
        for key, value in changes.items()
        if key != "algorithm.name" and _differs(given, key, value)
    )
