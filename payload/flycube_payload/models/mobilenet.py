"""MobileNetV2 under torchvision's tensor names: 2,236,682 parameters for 10 classes."""

from torch import Tensor, nn

from flycube_payload.data.dataset import Task

#: Expansion, output channels, blocks and the first block's stride (Sandler et al., Table 2).
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _unit(inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU6(inplace=True),
    )


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        last_norm = nn.BatchNorm2d(outputs)
        self.conv = nn.Sequential(
            *([_unit(inputs, wide, 1)] if expansion > 1 else []),
            _unit(wide, wide, 3, stride, groups=wide),
            nn.Conv2d(wide, outputs, 1, bias=False),
            last_norm,
        )
        self._has_shortcut = stride == 1 and inputs == outputs
        if self._has_shortcut:
            nn.init.zeros_(last_norm.weight)

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.conv(maps)
        return result.add_(maps) if self._has_shortcut else result


class MobileNetV2(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        inputs = 32
        self.features = nn.Sequential(_unit(task.shape[2], inputs, 3, 2))
        for expansion, outputs, blocks, first_stride in _STAGES:
            for stride in (first_stride, *[1] * (blocks - 1)):
                self.features.append(_InvertedResidual(inputs, outputs, stride, expansion))
                inputs = outputs
        self.features.append(_unit(inputs, 1280, 1))
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(1280, len(task.classes)))

    def forward(self, tiles: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(tiles).mean((2, 3)))
        return scores
