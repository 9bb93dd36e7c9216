"""Gradient rounds that start from the closed form: logistic regression on the same features.

The model's vector is a correction to the solved head, in the basis that whitens the features.
Raw features are so correlated that SGD would hardly move in most directions.
"""

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.closed_form.coding import Factored
from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.closed_form.solver import Head
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Indices
from flycube_payload.node import Weights
from flycube_payload.settings.training import TrainingSettings


class HeadLearner:
    def __init__(
        self,
        settings: TrainingSettings,
        start: Head,
        basis: Factored,
        fixed_weights: Weights,
        features: Floats,
        labels: Indices,
    ) -> None:
        """`basis` is the pooled statistics of all satellites; `features` are this one's."""
        self._settings = settings
        self._start = start
        self._fixed_weights = fixed_weights
        self._centre = basis.means[0]
        self._factor = basis.factor / np.sqrt(max(basis.counts[0], 1))
        self._labels = labels
        self._start_logits = start.logits(features)
        whitening = np.linalg.inv(self._factor).astype(np.float32)
        self._whitened = (features - self._centre.astype(np.float32)) @ whitening.T
        self.tensor_sizes = (start.weight.size, start.bias.size)
        self.size = sum(self.tensor_sizes)
        self.samples = len(labels)

    @staticmethod
    def setup_work(classes: int, width: int, tiles: int) -> Work:
        return Work(flops=2 * width * (width**2 + tiles * (width + classes + 1)))

    def first_model(self) -> Vector:
        return np.zeros(self.size, np.float32)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        settings = self._settings
        rate = settings.learning_rate * (1 - progress * (1 - settings.final_rate_fraction))
        weight, bias = self._split(model)
        velocity = np.zeros_like(model)
        for _ in range(steps):
            batch = random.integers(self.samples, size=settings.batch_size)
            inputs = self._whitened[batch]
            logits = self._start_logits[batch] + inputs @ weight.T + bias
            errors = np.exp(logits - logits.max(1, keepdims=True))
            errors /= errors.sum(1, keepdims=True)
            errors[np.arange(len(batch)), self._labels[batch]] -= 1
            gradient = np.append(errors.T @ inputs, errors.sum(0)) / len(batch)
            norm = float(np.linalg.norm(gradient))
            velocity *= settings.momentum
            velocity += gradient / max(1.0, norm / settings.max_gradient_norm)
            model -= rate * velocity

    def training_work(self, steps: int) -> Work:
        samples = steps * self._settings.batch_size
        per_sample = 4 * self.size + 8 * len(self._start.bias)
        return Work(samples * per_sample + steps * 9 * self.size, samples)

    def weights(self, model: Vector) -> Weights:
        """Back-substitution by separately rounded operations, so that processors agree."""
        weight, bias = (part.astype(np.float64) for part in self._split(model))
        for feature in reversed(range(len(self._factor))):
            weight[:, feature] /= self._factor[feature, feature]
            weight[:, :feature] -= weight[:, feature, None] * self._factor[feature, :feature]
            bias -= weight[:, feature] * self._centre[feature]
        head = Head(
            (self._start.weight + weight).astype(np.float32),
            (self._start.bias + bias).astype(np.float32),
        )
        return {**self._fixed_weights, **head.weights}

    def _split(self, model: Vector) -> tuple[Floats, Floats]:
        weight, bias = np.split(model, [self._start.weight.size])
        return weight.reshape(self._start.weight.shape), bias
