"""Minibatch SGD on any network, within the Pi's memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Indices, Pixels, Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.learners.step import LARGE_MODEL_PARAMETERS, Stepper, step_flops
from flycube_payload.models import statistics
from flycube_payload.models.network import Network
from flycube_payload.node import Weights
from flycube_payload.own_code import trust
from flycube_payload.plan import Plan


class SgdLearner:
    """Without tiles it can still make and name a model, which is all that a station needs."""

    def __init__(
        self, plan: Plan, task: Task, tiles: Tiles | None, network: Network | None = None
    ) -> None:
        trust(plan.model.name)  # To fly a mission is to run its code.
        self._network = network = network or Network(plan, task)
        self._plan, self._task = plan, task
        self._settings = plan.training
        self._tiles = tiles
        self.size = network.size
        self.tensor_sizes = network.tensor_sizes
        self.samples = len(tiles or ())
        self._is_large = self.size > LARGE_MODEL_PARAMETERS
        self._has_norms = bool(statistics.adaptive_norms(network))
        self._cost = network.tile_cost
        # A station reckons with full batches, when it plans how long the satellites train.
        self._batch_size = min(plan.training.batch_size, self.samples or plan.training.batch_size)
        fitting = max(1, int(plan.training.activation_mib * 2**20 / self._cost.activation_bytes))
        # None of one tile, which BatchNorm cannot normalise.
        self._micro_batches = max(1, min(-(-self._batch_size // fitting), self._batch_size // 2))

    def with_tiles(self, tiles: Tiles | None) -> "SgdLearner":
        return SgdLearner(self._plan, self._task, tiles, self._network)

    def first_model(self) -> Vector:
        return self._network.first_vector()

    def weights(self, model: Vector) -> Weights:
        return self._network.weights(model)

    def training_work(self, steps: int) -> Work:
        samples = steps * self._batch_size
        tile_flops = self._cost.forward.total + self._cost.backward.total
        # Further micro-batches each take a step in a large model, and are summed in a small one.
        flops = step_flops(self._settings)
        flops += (self._micro_batches - 1) * (flops if self._is_large else 1)
        return Work(samples * tile_flops + steps * flops * self.size, samples)

    def train(
        self, model: Vector, steps: int, progress: float, random: np.random.Generator
    ) -> None:
        self.train_stepwise(model, steps, progress, random, lambda rate: None)

    def train_stepwise(
        self,
        model: Vector,
        steps: int,
        progress: float,
        random: np.random.Generator,
        after_step: Callable[[float], None],
    ) -> None:
        settings, network = self._settings, self._network
        rate = settings.learning_rate * (1 - progress * (1 - settings.final_rate_fraction))
        trainable = [part for part in network.module.train().parameters() if part.requires_grad]
        stepper = Stepper(trainable, settings, rate)
        step = stepper.step_tensor_by_tensor if self._is_large else stepper.step
        with network.bound(network.parameters(model)), torch.random.fork_rng(devices=()):
            # For dropout. A child generator leaves the batches' stream as it is.
            torch.default_generator.manual_seed(int(random.spawn(1)[0].integers(2**63)))
            for pixels, labels in self._batches(steps, random):
                step(self._losses(pixels, labels))
                after_step(rate / (1 - settings.momentum))
        # Unlike `isfinite`, these make no array as long as the model. Both pass a NaN on.
        if not np.isfinite([model.min(), model.max()]).all():
            raise InputError(
                f"Training diverged. Lower training.learning_rate from {settings.learning_rate}."
            )

    def buffers(self) -> Weights:
        return self._network.buffers()

    def measuring_work(self) -> Work:
        samples = min(self.samples, self._settings.statistics_tiles) * self._has_norms
        return Work(samples * (self._cost.forward.total + self._cost.forward.others), samples)

    def measure_buffers(
        self, model: Vector, agreed: Weights | None, random: np.random.Generator
    ) -> Weights:
        network, count = self._network, self._settings.statistics_tiles
        if not self._has_norms:
            return network.buffers()
        with network.bound({**network.parameters(model), **(agreed or {})}):
            return statistics.measure(network, self.tiles, count, random, by_batch=not agreed)

    @property
    def tiles(self) -> Tiles:
        if not self._tiles:
            raise InputError("This satellite has no tiles to train on.")
        return self._tiles

    def _batches(self, steps: int, random: np.random.Generator) -> Iterator[tuple[Pixels, Indices]]:
        tiles, size = self.tiles, self._batch_size
        waiting = np.empty(0, np.int64)
        for _ in range(steps):
            if len(waiting) < size:
                waiting = random.permutation(len(tiles))
            chosen, waiting = waiting[:size], waiting[size:]
            pixels, labels = tiles.batch(
                statistics.at_least_two(chosen) if self._has_norms else chosen
            )
            yield _turn(pixels, random) if self._settings.augment else pixels, labels

    def _losses(self, pixels: Pixels, labels: Indices) -> Iterator[tuple[Tensor, float]]:
        for part in np.array_split(np.arange(len(labels)), self._micro_batches):
            scores = self._network.scores(pixels[part])
            yield cross_entropy(scores, torch.from_numpy(labels[part])), len(part) / len(labels)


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
