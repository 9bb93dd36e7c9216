"""The campaign's tiny missions. A new algorithm joins by adding a row to MISSIONS."""

from collections.abc import Callable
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
    #: The most that one update may weigh in the shared model if it counts once, given how many
    #: satellites contribute to its round.
    update_share: Callable[[int], float]


_UPDATE_SHARES: dict[str, Callable[[int], float]] = {
    "quafl": lambda contributors: 0.5,
    "fedavg": lambda contributors: 1 / max(contributors, 1),
    "fedrings": lambda contributors: 1 / max(contributors, 1),
    "fello": lambda contributors: 1 / max(contributors, 1),
}
_SPARSE = {"name": "sparse", "density": 0.25, "downlink_density": 1}


def _tiny(algorithm: str, variant: str, **settings: Any) -> TinyMission:
    exchange = {"name": algorithm, "rounds": 3, "reply_timeout_s": 6, "max_silent_polls": 1000}
    training = {"local_steps": 2, "checkpoint_steps": 1}
    plan = Plan.model_validate({"algorithm": exchange, "training": training} | settings)
    return TinyMission(f"{algorithm}-{variant}", plan, _UPDATE_SHARES[algorithm])


MISSIONS = (
    _tiny("quafl", "ground", satellites=2, ground_station=True, codec={"name": "fp32"}),
    _tiny("quafl", "lattice", satellites=3, codec={"bits": 10}),
    _tiny("fedavg", "sparse", satellites=3, codec=_SPARSE),
    _tiny("fedavg", "ground", satellites=2, ground_station=True, codec={"name": "fp32"}),
    _tiny("quafl", "sparse", satellites=3, codec=_SPARSE),
    # A stand-in repeats an earlier sum on purpose, which the ledger would take for a fault.
    _tiny("fedrings", "ring", satellites=3, fedrings={"density": 0.25, "history_rounds": 0}),
    _tiny("fello", "bench", satellites=3, codec={"name": "fp32"}),
)


class TracingLearner:
    """Each stint sets a value of its own to 1, so a model shows what weight each has in it."""

    size = MODEL_VALUES
    #: So that the sparse codec gives each value a magnitude of its own.
    tensor_sizes = (1,) * MODEL_VALUES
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
