"""DenseNet-121 under torchvision's tensor names: 7,978,856 parameters for 1,000 classes."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from flycube_payload.data.dataset import Task

_GROWTH = 32
_BOTTLENECK = 4 * _GROWTH
_BLOCK_LAYERS = (6, 12, 24, 16)


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class _DenseLayer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, _BOTTLENECK, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(_BOTTLENECK)
        self.conv2 = nn.Conv2d(_BOTTLENECK, _GROWTH, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        narrowed = self.conv1(self.norm1(maps).relu_())
        return torch.cat((maps, self.conv2(self.norm2(narrowed).relu_())), 1)


def _transition(inputs: int) -> nn.Sequential:
    return _named(
        norm=nn.BatchNorm2d(inputs),
        relu=nn.ReLU(inplace=True),
        conv=nn.Conv2d(inputs, inputs // 2, 1, bias=False),
        # Rounding up lets tiles below 29 pixels through, and changes nothing for even sides.
        pool=nn.AvgPool2d(2, ceil_mode=True),
    )


class DenseNet121(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        width = 64
        self.features = _named(
            conv0=nn.Conv2d(task.shape[2], width, 7, 2, 3, bias=False),
            norm0=nn.BatchNorm2d(width),
            pool0=nn.MaxPool2d(3, 2, 1),
            relu0=nn.ReLU(inplace=True),
        )
        for number, count in enumerate(_BLOCK_LAYERS, 1):
            layers = {f"denselayer{i + 1}": _DenseLayer(width + i * _GROWTH) for i in range(count)}
            self.features.add_module(f"denseblock{number}", _named(**layers))
            width += count * _GROWTH
            if number < len(_BLOCK_LAYERS):
                self.features.add_module(f"transition{number}", _transition(width))
                width //= 2
        self.features.add_module("norm5", nn.BatchNorm2d(width))
        self.classifier = nn.Linear(width, len(task.classes))

    def forward(self, tiles: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(tiles).relu_().mean((2, 3)))
        return scores
