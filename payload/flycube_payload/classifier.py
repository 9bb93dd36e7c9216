"""A finished model of any learner, as evaluation and inference see it."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flycube_payload.compute import Work
from flycube_payload.data.dataset import Pixels, Task
from flycube_payload.node import Weights
from flycube_payload.plan import Plan


class Classifier(Protocol):
    @property
    def tile_work(self) -> Work:
        """The cost of labelling one tile."""

    def logits(self, pixels: Pixels) -> NDArray[np.float32]:
        """For a batch of at most 64 tiles, each class's log-probability up to a constant."""


def make_classifier(plan: Plan, task: Task, weights: Weights) -> Classifier:
    """Raises InputError if the weights are not those of the plan's model."""
    if plan.training.learner == "closed-form":
        from flycube_payload.closed_form import LinearClassifier

        return LinearClassifier(plan, task, weights)
    from flycube_payload.models.network import NetworkClassifier  # Loads PyTorch.

    return NetworkClassifier(plan, task, weights)
