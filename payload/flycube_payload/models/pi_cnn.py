"""A small BatchNorm network for the Pi: it strides early, since arithmetic sets a round's time."""

from torch import Tensor, nn

from flycube_payload.data.dataset import Task

#: Output channels and stride of each 3x3 convolution.
_LAYERS = ((16, 2), (24, 2), (32, 2), (60, 2))


class PiCnn(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        inputs = task.shape[2]
        self.features = nn.Sequential()
        for outputs, stride in _LAYERS:
            self.features.append(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False))
            self.features.append(nn.BatchNorm2d(outputs))
            self.features.append(nn.ReLU(inplace=True))
            inputs = outputs
        self.classifier = nn.Linear(inputs, len(task.classes))

    def forward(self, tiles: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(tiles).mean((2, 3)))
        return scores
