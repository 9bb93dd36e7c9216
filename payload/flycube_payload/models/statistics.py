"""Measures what reaches each BatchNorm layer, for weights that no longer change."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from flycube_payload.data.dataset import Tiles
from flycube_payload.models.moments import MEAN, VARIANCE, Moments, pool
from flycube_payload.models.network import Network

_BATCH_TILES = 32


def adaptive_norms(network: Network) -> dict[str, nn.Module]:
    """The BatchNorm layers that keep statistics, less any that the network holds frozen."""
    return {
        name: layer
        for name, layer in network.module.train().named_modules()
        if isinstance(layer, _BatchNorm) and layer.track_running_stats and layer.training
    }


def measure(
    network: Network, tiles: Tiles, count: int, random: np.random.Generator, *, by_batch: bool
) -> dict[str, NDArray[Any]]:
    """The bound network's buffers, with the statistics of `count` of these tiles.

    Meanwhile each layer normalises by its batch, or else by the statistics that it holds.
    """
    norms = adaptive_norms(network)
    buffers = network.buffers()
    seen: dict[nn.Module, list[Moments]] = defaultdict(list)

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        maps = inputs[0]
        mean, variance = torch.batch_norm_update_stats(maps, None, None, 0.0)
        seen[layer].append(Moments(maps.numel() // len(mean), mean.numpy(), variance.numpy()))

    network.module.eval()  # Dropout would widen the variances.
    hooks = [layer.train(by_batch).register_forward_pre_hook(record) for layer in norms.values()]
    chosen = random.permutation(len(tiles))[:count]
    with torch.no_grad():
        for part in np.array_split(chosen, -(-len(chosen) // _BATCH_TILES)):
            network.scores(tiles.batch(at_least_two(part))[0])
    for hook in hooks:
        hook.remove()
    for name, layer in norms.items():
        if parts := seen[layer]:
            _, mean, variance = pool(parts)
            buffers[f"{name}.{MEAN}"][...], buffers[f"{name}.{VARIANCE}"][...] = mean, variance
            buffers[f"{name}.num_batches_tracked"][...] = len(parts)
    return buffers


def at_least_two(positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """BatchNorm refuses a lone tile once its maps have shrunk to one pixel."""
    return positions.repeat(2) if len(positions) == 1 else positions
