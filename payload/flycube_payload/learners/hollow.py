"""A learner for timing-only runs. It is charged for a real one's work, and learns nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flycube_payload.aggregate import Vector, hollow_vector
from flycube_payload.compute import Work
from flycube_payload.learners import Learner
from flycube_payload.node import Weights


@dataclass(frozen=True)
class HollowLearner:
    size: int
    tensor_sizes: tuple[int, ...]
    samples: int
    step_work: Work
    #: The real ones, so that their exchange has its real length.
    first_buffers: Weights
    buffer_work: Work

    def first_model(self) -> Vector:
        return hollow_vector(self.size)

    def weights(self, model: Vector) -> Weights:
        return {}

    def training_work(self, steps: int) -> Work:
        return Work(steps * self.step_work.flops, steps * self.step_work.samples)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        """A hollow model has nothing to improve."""

    def train_stepwise(
        self,
        model: Vector,
        steps: int,
        progress: float,
        random: np.random.Generator,
        after_step: Callable[[float], None],
    ) -> None:
        """Nor anything for the caller to change between steps."""

    def buffers(self) -> Weights:
        return self.first_buffers

    def measure_buffers(
        self, model: Vector, agreed: Weights | None, random: np.random.Generator
    ) -> Weights:
        return self.first_buffers

    def measuring_work(self) -> Work:
        return self.buffer_work


def vector_shape(learner: Learner) -> tuple[int, ...]:
    size = learner.size
    return hollow_vector(size).shape if isinstance(learner, HollowLearner) else (size,)
