"""A network's first tensors, with the same bits on every processor.

PyTorch's own draws differ between processors. So the network is built twice, under two seeds. What
comes out equal was set on purpose and is kept; the rest is drawn again from a portable generator.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flycube_payload.seeds import portable_uniform

_HE_LAYERS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)


@dataclass(frozen=True)
class _Uniform:
    centre: float
    bound: float


class FirstWeights:
    """`module` is the network, whose parameters hold no memory until they are bound to a vector."""

    def __init__(self, build: Callable[[], nn.Module], seed: int) -> None:
        self._seed = seed
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(0)
            checksums = {name: _checksum(tensor) for name, tensor in _tensors(build()).items()}
            torch.default_generator.manual_seed(1)
            self.module = build()
        self._rules = {
            name: tensor.detach().numpy().copy()
            if _checksum(tensor) == checksums[name]
            else _distribution(self.module, name, tensor)
            for name, tensor in _tensors(self.module).items()
        }
        for name, buffer in self.module.named_buffers():
            self.fill(name, buffer.numpy())
        for parameter in self.module.parameters():
            parameter.data = torch.zeros(()).expand(parameter.shape)

    def fill(self, name: str, tensor: NDArray[Any]) -> None:
        rule = self._rules[name]
        if not isinstance(rule, _Uniform):
            tensor[...] = rule
        elif rule.bound == 0:
            tensor[...] = rule.centre
        else:
            draws = portable_uniform(tensor.size, self._seed, "model", name).reshape(tensor.shape)
            np.multiply(draws, np.float32(rule.bound), out=tensor)
            tensor += np.float32(rule.centre)
            layer = self.module.get_submodule(name.rpartition(".")[0])
            if shape := getattr(layer, "shape_first_weight", None):
                shape(tensor)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.detach().contiguous().numpy().data)


def _distribution(module: nn.Module, name: str, drawn: Tensor) -> _Uniform | NDArray[Any]:
    if not drawn.is_floating_point():
        return drawn.numpy().copy()  # PyTorch's integer draws are portable.
    path, _, role = name.rpartition(".")
    if isinstance(module.get_submodule(path), _HE_LAYERS) and role in ("weight", "bias"):
        return _Uniform(0, math.sqrt(6 / drawn[0].numel()) if role == "weight" else 0)
    # As the user drew them, but rounded so coarsely that a processor's last bits do not matter.
    values = drawn.detach().double()
    spread = float(values.std(correction=0)) or abs(float(values.mean())) or 1.0
    step = 2.0 ** (math.floor(math.log2(spread)) - 2)
    centre, deviation = (round(value / step) * step for value in (float(values.mean()), spread))
    return _Uniform(centre, math.sqrt(3) * deviation)
