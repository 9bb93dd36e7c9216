"""Learners for hundreds of satellites in one thread, which take turns on a single network."""

from functools import lru_cache

from flycube_payload.data import Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.learners.sgd import SgdLearner
from flycube_payload.plan import Plan


def crowd_learner(plan: Plan, task: Task, tiles: Tiles | None) -> SgdLearner:
    plan_json = plan.model_dump_json(include={"seed", "model", "training"})
    return _first_learner(plan_json, task).with_tiles(tiles)


@lru_cache(maxsize=1)
def _first_learner(plan_json: str, task: Task) -> SgdLearner:
    plan = Plan.model_validate_json(plan_json)
    learner = SgdLearner(plan, task, None)
    if learner.buffers():
        raise InputError(
            f'{plan.model.name} has BatchNorm statistics, which orbits.profile = "optical" cannot '
            "gather from all satellites. Use a network without them, such as lenet5."
        )
    return learner
