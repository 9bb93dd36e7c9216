"""The network, and each client's characters."""

import gzip
import json
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

SIDE_PX = 28
CLASSES = 62
#: Every fifth character of a writer is kept for evaluation.
HELD_OUT_EVERY = 5


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(400, CLASSES),
    )


@cache
def read_writers(path: str) -> list[tuple[Tensor, Tensor]]:
    """Each writer's images and labels, in the order of their names."""
    files = sorted(Path(path).glob("*.json*")) if Path(path).is_dir() else [Path(path)]
    records = {}
    for file in files:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
            records |= json.load(stream, object_hook=_as_tensors)["user_data"]
    return [records[name] for name in sorted(records)]


def _as_tensors(record: dict) -> object:
    if "x" not in record:
        return record
    ink = 1 - torch.tensor(record["x"], dtype=torch.float32).view(-1, 1, SIDE_PX, SIDE_PX)
    return 4 * ink, torch.tensor(record["y"])


def load_partition(path: str, partition: int, held_out: bool) -> tuple[Tensor, Tensor]:
    images, labels = read_writers(path)[partition]
    chosen = (torch.arange(len(labels)) % HELD_OUT_EVERY == 0) == held_out
    return images[chosen], labels[chosen]
