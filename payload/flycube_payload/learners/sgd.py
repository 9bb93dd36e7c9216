"""Minibatch SGD with momentum. The step is written out because torch.optim is slow to import."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Pixels, Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.models.custom import trust
from flycube_payload.models.network import Network
from flycube_payload.node import Weights
from flycube_payload.plan import Plan

# For each parameter: the norm takes two operations, momentum three and the step two.
_STEP_FLOPS = 7


class SgdLearner:
    """Without tiles it can still make and name a model, which is all that a station needs."""

    def __init__(self, plan: Plan, task: Task, tiles: Tiles | None) -> None:
        trust(plan.model.name)  # To fly a mission is to run its code.
        self._network = Network(plan, task)
        self._settings = plan.training
        self._tiles = tiles
        self._batch_size = min(plan.training.batch_size, len(tiles or ()))
        self._tile_flops = sum(flops.total for flops in self._network.tile_flops)
        self.samples = len(tiles or ())
        self.tensor_sizes = self._network.tensor_sizes
        self.size = self._network.size

    def first_model(self) -> Vector:
        return self._network.first_vector()

    def weights(self, model: Vector) -> Weights:
        return self._network.weights(model)

    def training_work(self, steps: int) -> Work:
        samples = steps * self._batch_size
        return Work(samples * self._tile_flops + steps * _STEP_FLOPS * self.size, samples)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        if not self._tiles:
            raise InputError("This satellite has no tiles to train on.")
        settings = self._settings
        rate = settings.learning_rate * (1 - progress * (1 - settings.final_rate_fraction))
        self._network.bind(self.weights(model))
        parameters: list[Tensor] = list(self._network.module.train().parameters())
        velocities = [torch.zeros_like(parameter) for parameter in parameters]
        waiting = np.empty(0, np.int64)
        for _ in range(steps):
            if len(waiting) < self._batch_size:
                waiting = random.permutation(len(self._tiles))
            pixels, labels = self._tiles.batch(waiting[: self._batch_size])
            waiting = waiting[self._batch_size :]
            if settings.augment:
                pixels = _turn(pixels, random)
            loss = cross_entropy(self._network.scores(pixels), torch.from_numpy(labels))
            self._step(parameters, velocities, torch.autograd.grad(loss, parameters), rate)
        if not np.isfinite(model).all():
            raise InputError(
                f"Training diverged. Lower training.learning_rate from {settings.learning_rate}."
            )

    def _step(
        self,
        parameters: list[Tensor],
        velocities: list[Tensor],
        gradients: tuple[Tensor, ...],
        rate: float,
    ) -> None:
        limit = self._settings.max_gradient_norm
        norm = math.hypot(*(float(torch.linalg.vector_norm(part)) for part in gradients))
        scale = limit / max(limit, norm)
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity.mul_(self._settings.momentum).add_(gradient, alpha=scale)
            parameter.data.sub_(velocity, alpha=rate)


def _turn(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """One of the square's eight symmetries: seen from orbit, no way is up."""
    flip_rows, flip_columns, transpose = random.integers(2, size=3)
    if flip_rows:
        pixels = pixels[:, ::-1]
    if flip_columns:
        pixels = pixels[:, :, ::-1]
    if transpose and pixels.shape[1] == pixels.shape[2]:
        pixels = pixels.swapaxes(1, 2)
    return pixels.copy()
