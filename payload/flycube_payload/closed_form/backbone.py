"""A frozen ResNet18's pooled activations.

Inference is written in NumPy, because importing PyTorch would take most of a payload's memory.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flycube_payload.closed_form.pretrained import NORM_TENSORS, block_channels, block_name
from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.data.dataset import Pixels, Shape
from flycube_payload.node import Weights

_IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
_IMAGENET_DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)
_NORM_EPSILON = 1e-5
#: Red, green and blue by channel count: grey, grey with alpha, and Sentinel-2's B04, B03, B02.
_VISIBLE_BANDS = {1: [0, 0, 0], 2: [0, 0, 0], 13: [3, 2, 1]}


class _Convolution:
    """With its batch normalisation folded in. Maps are (tile, row, column, channel)."""

    def __init__(self, tensors: Weights, name: str, norm: str, stride: int) -> None:
        kernel = tensors[f"{name}.weight"]
        gain, bias, mean, variance = (tensors[f"{norm}.{tensor}"] for tensor in NORM_TENSORS)
        scale = gain / np.sqrt(variance + np.float32(_NORM_EPSILON))
        self._side: int = kernel.shape[-1]
        self._stride = stride
        matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)) * scale
        self._matrix = matrix.astype(np.float32, copy=False)
        # Dead channels leave denormal weights, which slow a processor many times over.
        self._matrix[np.abs(self._matrix) < 1e-20] = 0
        self._bias = bias - mean * scale
        #: For one output position: gathering, product, bias, rectifier and the residual sum.
        self.position_flops: int = len(self._matrix) + 2 * self._matrix.size + 3 * len(kernel)

    def __call__(self, maps: Floats) -> Floats:
        windows = _windows(maps, self._side, self._stride).transpose(0, 1, 2, 4, 5, 3)
        result = windows.reshape(-1, len(self._matrix)) @ self._matrix
        result += self._bias
        return result.reshape(*windows.shape[:3], -1)


class BackboneFeatures:
    """Square roots of the channel means after the stem, each stage and the last block."""

    def __init__(self, tensors: Weights, blocks: int, shape: Shape) -> None:
        self._bands = _VISIBLE_BANDS.get(shape[2], [0, 1, 2])
        self._stem = _Convolution(tensors, "conv1", "bn1", 2)
        self._blocks = [_block(tensors, block) for block in range(blocks)]
        self._tapped = [b for b in range(blocks) if b % 2 or b == blocks - 1]
        self.width = sum(block_channels(block) for block in (-1, *self._tapped))

        def positions(halvings: int) -> int:
            return -(-shape[0] >> halvings) * -(-shape[1] >> halvings)

        self.tile_flops: float = 9 * positions(0) + positions(1) * self._stem.position_flops
        self.tile_flops += 10 * positions(2) * block_channels(-1)
        for block, convolutions in enumerate(self._blocks):
            flops = sum(c.position_flops for c in convolutions) + block_channels(block)
            self.tile_flops += positions(2 + block // 2) * flops

    def __call__(self, pixels: Pixels) -> Floats:
        maps = _rectify(
            self._stem((pixels[..., self._bands] - _IMAGENET_MEAN) / _IMAGENET_DEVIATION)
        )
        # Zero padding is harmless to a maximum of rectified values.
        windows = _windows(maps, 3, 2)
        maps = windows[..., 0, 0].copy()
        for row, column in np.ndindex(3, 3):
            np.maximum(maps, windows[..., row, column], out=maps)
        means = [maps.mean((1, 2))]
        for block, (first, second, *shortcut) in enumerate(self._blocks):
            residual = second(_rectify(first(maps)))
            residual += shortcut[0](maps) if shortcut else maps
            maps = _rectify(residual)
            if block in self._tapped:
                means.append(maps.mean((1, 2)))
        roots: Floats = np.sqrt(np.concatenate(means, axis=1))
        return roots


def _block(tensors: Weights, block: int) -> list[_Convolution]:
    name = block_name(block)
    widens = block_channels(block) != block_channels(block - 1)
    parts = [("conv1", "bn1", 2 if widens else 1), ("conv2", "bn2", 1)]
    if widens:
        parts.append(("downsample.0", "downsample.1", 2))
    return [_Convolution(tensors, f"{name}.{c}", f"{name}.{n}", stride) for c, n, stride in parts]


def _windows(maps: Floats, side: int, stride: int) -> Floats:
    margin = (side // 2, side // 2)
    padded = np.pad(maps, ((0, 0), margin, margin, (0, 0)))
    return sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]


def _rectify(maps: Floats) -> Floats:
    return np.maximum(maps, 0, out=maps)
