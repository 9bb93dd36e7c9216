"""Joins a PyTorch module to the flat vector that algorithms and codecs work on."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from flycube_payload.aggregate import Vector
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Indices, Pixels, Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.memory import return_freed_memory, reuse_freed_memory
from flycube_payload.models.catalogue import ARCHITECTURES, build
from flycube_payload.models.first_weights import FirstWeights
from flycube_payload.models.flops import FlopCounter, Flops
from flycube_payload.node import Weights
from flycube_payload.plan import Plan

_PREDICTION_BATCH = 64


@dataclass(frozen=True)
class TileCost:
    forward: Flops
    backward: Flops
    #: What the forward pass keeps for the backward one.
    activation_bytes: int


class Network:
    """Parameters live in the vector. Buffers, such as BatchNorm's statistics, stay out of it."""

    def __init__(self, plan: Plan, task: Task) -> None:
        torch.set_num_threads(plan.training.threads)
        reuse_freed_memory()
        self._first = FirstWeights(lambda: build(plan.model.name, task), plan.seed)
        return_freed_memory()  # That of PyTorch's own first weights.
        self.module = self._first.module
        self.shapes = {name: tuple(p.shape) for name, p in self.module.named_parameters()}
        self.tensor_sizes = tuple(map(math.prod, self.shapes.values()))
        self.size = sum(self.tensor_sizes)
        saved = self.module.state_dict().keys()
        self._buffer_names = [name for name, _ in self.module.named_buffers() if name in saved]
        self._task = task
        # A user's network may call `view`, which needs the usual layout.
        self._channels_last = plan.model.name in ARCHITECTURES

    def parameters(self, vector: Vector) -> dict[str, Vector]:
        """Named views of `vector`."""
        views = np.split(vector, np.cumsum(self.tensor_sizes)[:-1])
        parts = zip(self.shapes.items(), views, strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def buffers(self) -> dict[str, NDArray[Any]]:
        """Copies of the module's buffers as they are now."""
        return {name: self.module.get_buffer(name).numpy().copy() for name in self._buffer_names}

    def weights(self, vector: Vector) -> Weights:
        return {**self.parameters(vector), **self.buffers()}

    def first_vector(self) -> Vector:
        vector = np.empty(self.size, np.float32)
        for name, tensor in self.parameters(vector).items():
            self._first.fill(name, tensor)
        return vector

    def bind(self, weights: Weights) -> None:
        """Share the parameters' memory, so that training changes them in place. Copy buffers."""
        for name, parameter in self.module.named_parameters():
            parameter.data = torch.from_numpy(np.require(weights[name], requirements="W"))
        for name in weights.keys() & self._buffer_names:
            self.module.get_buffer(name).numpy()[...] = weights[name]

    @contextmanager
    def bound(self, weights: Weights) -> Iterator[None]:
        """`bind` for a while, so that the module does not keep the arrays alive."""
        earlier = {parameter: parameter.data for parameter in self.module.parameters()}
        self.bind(weights)
        try:
            yield
        finally:
            for parameter, values in earlier.items():
                parameter.data = values

    def scores(self, pixels: Pixels) -> Tensor:
        # A fixed scaling: statistics of the data would have to be agreed over the radio.
        tiles = torch.from_numpy(pixels).permute(0, 3, 1, 2).float().sub_(112).div_(64)
        if not self._channels_last:  # `contiguous` would leave one channel's strides as they are.
            tiles = tiles.clone(memory_format=torch.contiguous_format)
        scores: Tensor = self.module(tiles)
        return scores

    def predict(self, tiles: Tiles) -> Indices:
        self.module.eval()
        labels = np.empty(len(tiles), np.int64)
        with torch.no_grad():
            for start in range(0, len(tiles), _PREDICTION_BATCH):
                part = slice(start, start + _PREDICTION_BATCH)
                labels[part] = self.scores(tiles.batch(part)[0]).argmax(1).numpy()
        return labels

    @cached_property
    def tile_cost(self) -> TileCost:
        kept: dict[int, int] = {}
        vector = np.zeros(self.size, np.float32)  # Only read, so its pages take no memory.
        start, end = np.lib.array_utils.byte_bounds(vector)

        def keep(tensor: Tensor) -> Tensor:
            storage = tensor.untyped_storage()
            if not start <= storage.data_ptr() < end:
                kept[storage.data_ptr()] = storage.nbytes()
            return tensor.detach()

        self.module.eval()
        saving = torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor)
        with (
            self.bound(self.parameters(vector)),
            torch.enable_grad(),
            saving,
            FlopCounter() as counter,
        ):
            self.scores(np.zeros((1, *self._task.shape), np.uint8))
        return TileCost(counter.forward, counter.backward, sum(kept.values()))


class NetworkClassifier:
    """Raises InputError if the weights are not those of the plan's network."""

    def __init__(self, plan: Plan, task: Task, weights: Weights) -> None:
        self._network = network = Network(plan, task)
        expected = {name: (shape, np.dtype(np.float32)) for name, shape in network.shapes.items()}
        if _layout(weights) != expected | _layout(network.buffers()):
            raise InputError(f"The model's tensors are not those of {plan.model.name}.")
        network.bind(weights)
        network.module.eval()

    @property
    def tile_work(self) -> Work:
        return Work(self._network.tile_cost.forward.total, samples=1)

    def logits(self, pixels: Pixels) -> NDArray[np.float32]:
        with torch.no_grad():
            return self._network.scores(pixels).numpy()


def _layout(weights: Weights) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in weights.items()}
