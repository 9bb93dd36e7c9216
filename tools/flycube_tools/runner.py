"""Flies a mission at its fidelity, and writes down the result."""

import json
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from flycube_payload.algorithms import planned_rounds
from flycube_payload.node import Weights
from flycube_payload.orbits.world import World, build_world
from flycube_tools.fidelities import hardware, virtual_time
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.mission_file import mission_toml
from flycube_tools.progress import say, show_progress
from flycube_tools.report import render_report
from flycube_tools.result import RunResult
from flycube_tools.run_folder import MISSION_FILE, MODEL_FILE, REPORT_FILE, SUMMARY_FILE
from flycube_tools.workload import Workload

_UNSHOWN = nullcontext(lambda logbook: None)


class ReplicasDiffer(RuntimeError):
    """Nodes ended a mission with different models, which is a fault of the flight code."""


def run_mission(mission: Mission, world: World | None = None, quiet: bool = False) -> RunResult:
    """`world` is the mission's own, if the caller has built it already."""
    started_s = time.monotonic()
    world = world or build_world(mission)
    workload = Workload.prepare(mission)
    if not quiet:
        say(f"Flying {mission.name} at {mission.fidelity} fidelity. Data: {workload.source}.")
    with _UNSHOWN if quiet else show_progress(planned_rounds(mission)) as update:
        logbook = Logbook(workload.score_round, update, mission.score_every)
        if mission.fidelity == "hardware":
            outcome = hardware.fly_mission(mission, workload, logbook)
        else:
            outcome = virtual_time.fly_mission(mission, workload, logbook, world)
    weights = agreed_model(outcome.models)
    return RunResult(
        mission,
        workload,
        logbook,
        weights,
        accuracy=workload.score(weights),
        mission_time_s=outcome.mission_time_s,
        wall_time_s=time.monotonic() - started_s,
        world=world,
    )


def agreed_model(models: Mapping[int, Weights]) -> Weights:
    """The model that every node holds, bit for bit."""

    def bits(weights: Weights) -> dict[str, bytes]:
        return {name: tensor.tobytes() for name, tensor in weights.items()}

    first_id = min(models)
    expected = bits(models[first_id])
    if others := [node_id for node_id in sorted(models) if bits(models[node_id]) != expected]:
        raise ReplicasDiffer(f"Nodes {others} ended with another model than node {first_id}.")
    return models[first_id]


def write_run(result: RunResult, folder: Path) -> None:
    result.workload.save(folder / MODEL_FILE, result.weights)
    if result.workload.new_tiles:
        result.workload.save_new_tiles(folder, result.workload.new_tiles)
    for name, text in (
        (MISSION_FILE, mission_toml(result.mission)),
        (SUMMARY_FILE, json.dumps(result.summary(), indent=2) + "\n"),
        (REPORT_FILE, render_report(result)),
    ):
        (folder / name).write_text(text, encoding="utf-8")
