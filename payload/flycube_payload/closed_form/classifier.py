"""A finished closed-form model: the fixed features and a linear head."""

import numpy as np

from flycube_payload.closed_form.features import Features
from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.closed_form.solver import Head
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Pixels, Task
from flycube_payload.errors import InputError
from flycube_payload.node import Weights
from flycube_payload.plan import Plan


class LinearClassifier:
    def __init__(self, plan: Plan, task: Task, weights: Weights) -> None:
        self.features = Features(plan, task, saved=weights)
        classes, width = len(task.classes), self.features.width
        for name, shape in (("head.weight", (classes, width)), ("head.bias", (classes,))):
            if name not in weights or weights[name].shape != shape:
                raise InputError(
                    f"The model's {name} is not that of {width} features and {classes} classes."
                )
            if weights[name].dtype != np.float32 or not np.isfinite(weights[name]).all():
                raise InputError(f"The model's {name} is not finite float32.")
        self.head = Head(weights["head.weight"], weights["head.bias"])

    @property
    def tile_work(self) -> Work:
        return Work(self.features.tile_flops + 2 * self.head.weight.size, samples=1)

    def logits(self, pixels: Pixels) -> Floats:
        return self.head.logits(self.features(pixels))
