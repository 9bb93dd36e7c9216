"""FedProx's proximal term, mu / 2 * |w - anchor|^2, added to a learner's loss."""

from typing import cast

import numpy as np

from flycube_payload.aggregate import Vector, mix_into, mixing_work, pieces_of
from flycube_payload.compute import Work
from flycube_payload.errors import InputError
from flycube_payload.learners import Learner, StepwiseLearner
from flycube_payload.node import Weights


class Proximal:
    """After each gradient step of size r: w <- (w + r * mu * anchor) / (1 + r * mu).

    That is the term's own implicit step. It comes to rest where gradient + mu * (w - anchor) is
    zero, as FedProx does, and unlike an added gradient it cannot overshoot at any mu.
    """

    def __init__(self, learner: Learner, anchor: Vector, mu: float) -> None:
        if not hasattr(learner, "train_stepwise"):  # A protocol's `isinstance` is slow.
            raise InputError(
                "This learner cannot take a proximal term. Set ground.proximal_mu = 0."
            )
        self._learner: Learner = learner
        self._train_stepwise = cast(StepwiseLearner, learner).train_stepwise
        self._anchor = anchor
        self._mu = mu
        self.size = learner.size
        self.tensor_sizes = learner.tensor_sizes
        self.samples = learner.samples

    @staticmethod
    def pulling_work(size: int, steps: int) -> Work:
        return mixing_work(steps * size)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        def pull(rate: float) -> None:
            mix_into(model, pieces_of(self._anchor), rate * self._mu / (1 + rate * self._mu))

        self._train_stepwise(model, steps, progress, random, pull)

    def training_work(self, steps: int) -> Work:
        return self._learner.training_work(steps) + self.pulling_work(self.size, steps)

    def first_model(self) -> Vector:
        return self._learner.first_model()

    def weights(self, model: Vector) -> Weights:
        return self._learner.weights(model)
