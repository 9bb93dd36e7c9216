"""ResNet18 under torchvision's and timm's tensor names: 11,181,642 parameters for 10 classes."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear, max_pool2d, pad

from flycube_payload.data.dataset import Task

#: Up to this many output pixels, a convolution is quicker as one matrix product.
_FEW_PIXELS = 4


class _Conv3x3(nn.Conv2d):
    """Spares small maps the library's copies of the weights, which cost more than the sums."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, 3, stride, 1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        stride = self.stride[0]
        if input.shape[2] * input.shape[3] > _FEW_PIXELS * stride**2:
            return super().forward(input)
        patches = pad(input, (1, 1, 1, 1)).unfold(2, 3, stride).unfold(3, 3, stride)
        rows = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
        return linear(rows, self.weight.flatten(1)).permute(0, 3, 1, 2)


class _StartsAsPooling(_Conv3x3):
    def shape_first_weight(self, weight: NDArray[np.float32]) -> None:
        weight[...] = weight[:, :, 1:2, 1:2].copy()


class _StartsAsIdentity(_Conv3x3):
    def shape_first_weight(self, weight: NDArray[np.float32]) -> None:
        weight[...] = 0
        np.fill_diagonal(weight[:, :, 1, 1], 1.5)


class _Block(nn.Module):
    """It starts as its shortcut, which trains faster, or as an average pooling if it has a stride.

    A strided shortcut keeps one pixel in four, so three of them would hide most of a tile.
    """

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = (_StartsAsPooling if stride > 1 else _Conv3x3)(inputs, outputs, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = (_StartsAsIdentity if stride > 1 else _Conv3x3)(outputs, outputs, 1)
        self.bn2 = silent = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            silent = nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), silent
            )
        nn.init.zeros_(silent.weight)

    def forward(self, maps: Tensor) -> Tensor:
        residual: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return residual.add_(self.downsample(maps)).relu_()


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(_Block(inputs, outputs, stride), _Block(outputs, outputs, 1))


class ResNet18(nn.Module):
    """`stem` and `layer1` to `layer4` can be called one by one, each on the last one's output."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(task.shape[2], 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = _stage(64, 64, 1)
        self.layer2 = _stage(64, 128, 2)
        self.layer3 = _stage(128, 256, 2)
        self.layer4 = _stage(256, 512, 2)
        self.fc = nn.Linear(512, len(task.classes))
        nn.init.zeros_(self.fc.weight)

    def stem(self, tiles: Tensor) -> Tensor:
        # ReLU commutes with pooling, and has a quarter of the work after it.
        return max_pool2d(self.bn1(self.conv1(tiles)), 3, 2, 1).relu_()

    def forward(self, tiles: Tensor) -> Tensor:
        maps = self.layer4(self.layer3(self.layer2(self.layer1(self.stem(tiles)))))
        scores: Tensor = self.fc(maps.mean((2, 3)))
        return scores
