"""Joins a PyTorch module to the flat vector that algorithms and codecs work on."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from flycube_payload.aggregate import Vector
from flycube_payload.data.dataset import Indices, Pixels, Task, Tiles
from flycube_payload.models.lenet5 import LeNet5
from flycube_payload.node import Weights
from flycube_payload.plan import Plan
from flycube_payload.seeds import portable_uniform

ARCHITECTURES: dict[str, Callable[[Task], nn.Module]] = {"lenet5": LeNet5}
_PREDICTION_BATCH = 64


class Network:
    def __init__(self, plan: Plan, task: Task) -> None:
        torch.set_num_threads(plan.training.threads)
        self.module = ARCHITECTURES[plan.model.name](task)
        self.shapes = {name: tuple(p.shape) for name, p in self.module.named_parameters()}
        self.size = sum(map(math.prod, self.shapes.values()))
        self._seed = plan.seed
        self._task = task

    def weights(self, vector: Vector) -> Weights:
        """Named views of `vector`."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(vector, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def first_vector(self) -> Vector:
        """He-uniform weights and zero biases, the same on every node."""
        vector = np.zeros(self.size, np.float32)
        for name, tensor in self.weights(vector).items():
            if tensor.ndim > 1:
                bound = np.float32(math.sqrt(6 / tensor[0].size))
                draws = portable_uniform(tensor.size, self._seed, "model", name)
                tensor[...] = draws.reshape(tensor.shape) * bound
        return vector

    def bind(self, weights: Weights) -> None:
        """Make the module share these arrays' memory, so that training changes them in place."""
        for name, parameter in self.module.named_parameters():
            parameter.data = torch.from_numpy(np.require(weights[name], requirements="W"))

    def scores(self, pixels: Pixels) -> Tensor:
        # A fixed scaling: statistics of the data would have to be agreed over the radio.
        tiles = torch.from_numpy(pixels).permute(0, 3, 1, 2).float().sub_(112).div_(64)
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

    def training_flops(self) -> tuple[int, int]:
        """One tile's forward and backward operations: in products, and in all other array work."""
        products, others = 0, 4 * math.prod(self._task.shape)  # Turn, convert, shift, scale.

        def count(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            nonlocal products, others
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # The output, the weights' gradient and, past the first layer, the input's.
                passes = 3 if inputs[0].requires_grad else 2
                products += passes * 2 * layer.weight[0].numel() * output.numel()
                others += 2 * 3 * output.numel()  # Bias, pooling and activation, both ways.

        hooks = [layer.register_forward_hook(count) for layer in self.module.modules()]
        self.scores(np.zeros((1, *self._task.shape), np.uint8))
        for hook in hooks:
            hook.remove()
        return products, others
