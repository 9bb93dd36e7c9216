"""A shallow network that learns in few steps: pooled textures and colours, then two dense layers.

It has no BatchNorm, so small batches do no harm and there are no statistics to agree on.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d

from flycube_payload.data.dataset import Task
from flycube_payload.errors import InputError

_FILTERS = 24
_COLOURS = 32
_HIDDEN = 128
_COARSENING = 4
#: About what a photograph gives. Inputs that are centred and alike in size train faster.
_USUAL_STRENGTH = -2.5
_USUAL_PEAKINESS = 0.35


class _Textures(nn.Conv2d):
    """Filters with no mean, which see contrast and not brightness."""

    def measure(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Each filter's mean response, and its root mean square over that, both as logarithms."""
        weight = self.weight - self.weight.mean((2, 3), keepdim=True)
        maps = conv2d(tiles, weight, None, self.stride)
        strength = (maps.abs().mean((2, 3)) + 1e-3).log()
        return strength, (maps.square().mean((2, 3)) + 1e-6).log() / 2 - strength


class TextureCnn(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        if min(task.shape[:2]) < 3 * _COARSENING:
            raise InputError(
                f"texture-cnn needs tiles of {3 * _COARSENING} pixels a side. Raise data.tile_px."
            )
        bands = task.shape[2]
        self.fine = _Textures(bands, _FILTERS, 3, _COARSENING, bias=False)
        self.coarse = _Textures(bands, _FILTERS, 3, bias=False)
        self.colour = nn.Linear(bands, _COLOURS)
        self.head = nn.Sequential(
            nn.Linear(4 * _FILTERS + _COLOURS, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, len(task.classes)),
        )

    def forward(self, tiles: Tensor) -> Tensor:
        small = avg_pool2d(tiles, _COARSENING)
        scales = zip(self.fine.measure(tiles), self.coarse.measure(small), strict=True)
        strength, peakiness = (torch.cat(pair, 1) for pair in scales)
        # All strengths rise with a tile's contrast. Undamped, that would limit the step size.
        contrast = strength.mean(1, keepdim=True)
        features = [
            2 * (strength - contrast) + 0.3 * (contrast - _USUAL_STRENGTH),
            3 * (peakiness - _USUAL_PEAKINESS),
            2 * self.colour(small.mean((2, 3))).tanh(),
        ]
        scores: Tensor = self.head(torch.cat(features, 1))
        return scores
