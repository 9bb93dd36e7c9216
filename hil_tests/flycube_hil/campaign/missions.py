"""The campaign's tiny missions. A new algorithm joins by adding a row to MISSIONS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.node import Weights
from flycube_payload.plan import Plan

#: Three chunks, at four bytes a value.
MODEL_VALUES = 128
_STEP_FLOPS = 1e8


@dataclass(frozen=True)
class TinyMission:
    name: str
    plan: Plan
    #: The most that one update may weigh in the shared model, if it counts once.
    update_share: float


def _quafl(name: str, rounds: int, **settings: Any) -> TinyMission:
    algorithm = {"rounds": rounds, "reply_timeout_s": 6, "max_silent_polls": 1000}
    training = {"local_steps": 2, "checkpoint_steps": 1}
    plan = Plan.model_validate({"algorithm": algorithm, "training": training} | settings)
    return TinyMission(name, plan, update_share=0.5)


MISSIONS = (
    _quafl("quafl-ground", 3, satellites=2, ground_station=True, codec={"name": "fp32"}),
    _quafl("quafl-lattice", 3, satellites=3, codec={"bits": 10}),
)


class TracingLearner:
    """Each stint sets a value of its own to 1, so a model shows what weight each has in it."""

    size = MODEL_VALUES
    tensor_sizes = (MODEL_VALUES,)
    samples = 1

    def __init__(self, node_id: int, stints: dict[tuple[int, bytes], int]) -> None:
        self._node_id = node_id
        self._stints = stints

    def first_model(self) -> Vector:
        return np.zeros(self.size, np.float32)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        # A stint that a reboot undid starts from the same model, and is the same stint.
        model[self._stints.setdefault((self._node_id, model.tobytes()), len(self._stints))] = 1

    def training_work(self, steps: int) -> Work:
        return Work(flops=steps * _STEP_FLOPS)

    def weights(self, model: Vector) -> Weights:
        return {"stints": model}
