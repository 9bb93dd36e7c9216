"""What a satellite computes. Algorithms see only this protocol, and never import PyTorch."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.data import Task, Tiles
from flycube_payload.node import Weights
from flycube_payload.plan import Plan


class Learner(Protocol):
    @property
    def size(self) -> int:
        """The length of the model's vector."""

    @property
    def tensor_sizes(self) -> Sequence[int]:
        """The lengths of the tensors that lie one after another in the vector."""

    @property
    def samples(self) -> int:
        """The tiles that this node holds."""

    def first_model(self) -> Vector:
        """A new copy of the model that all nodes start from."""

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        """Improve `model` in place. `progress` runs from 0 to 1 over the mission.

        Keep nothing between calls, since a reboot would lose it.
        """

    def training_work(self, steps: int) -> Work: ...

    def weights(self, model: Vector) -> Weights: ...


def make_learner(plan: Plan, task: Task, tiles: Tiles | None) -> Learner:
    from flycube_payload.learners.sgd import SgdLearner  # Loads PyTorch.

    return SgdLearner(plan, task, tiles)
