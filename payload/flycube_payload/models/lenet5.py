"""LeNet5 with ReLU and max-pooling: 338,486 parameters for 64x64x3 tiles in 10 classes."""

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from flycube_payload.data import Task
from flycube_payload.errors import InputError

MIN_SIDE_PX = 16


class LeNet5(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        height, width, channels = task.shape
        if min(height, width) < MIN_SIDE_PX:
            raise InputError(
                f"lenet5 needs tiles of at least {MIN_SIDE_PX} pixels a side, and these are "
                f"{width}x{height}. Set data.tile_px to resize them."
            )
        self.conv1 = nn.Conv2d(channels, 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(16 * _pooled_px(height) * _pooled_px(width), 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, len(task.classes))

    def forward(self, tiles: Tensor) -> Tensor:
        # ReLU commutes with pooling, and has a quarter of the work after it.
        maps = max_pool2d(self.conv1(tiles), 2).relu()
        maps = max_pool2d(self.conv2(maps), 2).relu()
        scores: Tensor = self.fc3(self.fc2(self.fc1(maps.flatten(1)).relu()).relu())
        return scores


def _pooled_px(side_px: int) -> int:
    return ((side_px - 4) // 2 - 4) // 2
