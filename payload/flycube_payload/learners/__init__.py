"""What a satellite computes. Algorithms see only this protocol, and never import PyTorch."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.data import Task, Tiles
from flycube_payload.models.moments import VARIANCE
from flycube_payload.node import Weights
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream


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


@runtime_checkable
class StepwiseLearner(Protocol):
    """A learner that lets its caller change the model between steps, as a proximal term does."""

    def train_stepwise(
        self,
        model: Vector,
        steps: int,
        progress: float,
        random: np.random.Generator,
        after_step: Callable[[float], None],
    ) -> None:
        """`train`. `after_step` is told how far a step moves along a steady gradient of 1."""


@runtime_checkable
class BufferedLearner(Protocol):
    """A learner whose weights may include buffers: tensors that are not in the vector."""

    def buffers(self) -> Weights:
        """The buffers as this node holds them."""

    def measure_buffers(
        self, model: Vector, agreed: Weights | None, random: np.random.Generator
    ) -> Weights:
        """The buffers that suit `model` on this node's tiles, given the last agreed ones."""

    def measuring_work(self) -> Work: ...


@runtime_checkable
class TileLearner(Protocol):
    """A learner that shows its tiles and can learn from others, as centralised training needs."""

    @property
    def tiles(self) -> Tiles: ...

    def with_tiles(self, tiles: Tiles) -> Learner:
        """It shares this one's network, so the two must not compute at the same time."""


def make_learner(plan: Plan, task: Task, tiles: Tiles | None) -> Learner:
    if plan.orbits.profile == "optical":  # Only ever modelled, so in one thread.
        from flycube_payload.learners.crowd import crowd_learner

        return crowd_learner(plan, task, tiles)
    from flycube_payload.learners.sgd import SgdLearner  # Loads PyTorch.

    return SgdLearner(plan, task, tiles)


def recalibrated(plan: Plan, task: Task, weights: Weights, tiles: Tiles) -> Weights:
    """`weights` with BatchNorm statistics from some of these training tiles, for an observer.

    Until a mission ends, a node's own statistics are stale, and a station has none.
    """
    # A closed-form model's backbone is frozen, BatchNorm included.
    is_frozen = plan.training.learner == "closed-form"
    if is_frozen or not any(name.endswith(VARIANCE) for name in weights):
        return weights
    from flycube_payload.models import statistics  # Loads PyTorch.
    from flycube_payload.models.network import Network

    network, random = Network(plan, task), stream(plan.seed, "statistics", "observer")
    network.bind(weights)
    count = plan.training.statistics_tiles
    return {**weights, **statistics.measure(network, tiles, count, random, by_batch=True)}
