"""Tiles as the centralised baseline sends them: a version, then 16-bit labels, then the pixels."""

import math
from collections.abc import Sequence

import numpy as np

from flycube_payload.codecs import DecodingFailure
from flycube_payload.data import Dataset, Task, Tiles

FORMAT_VERSION = 1
_LABEL = np.dtype("<u2")


def pack(tiles: Tiles) -> bytes:
    pixels, labels = tiles.batch(slice(None))
    return bytes([FORMAT_VERSION]) + labels.astype(_LABEL).tobytes() + pixels.tobytes()


def unpack(data: bytes, task: Task) -> Tiles:
    count, spare = divmod(len(data) - 1, _LABEL.itemsize + math.prod(task.shape))
    if count < 1 or spare or data[0] != FORMAT_VERSION:
        raise DecodingFailure(f"it is not this mission's tiles in format {FORMAT_VERSION}")
    labels = np.frombuffer(data, _LABEL, count, offset=1)
    if labels.max() >= len(task.classes):
        raise DecodingFailure("it names an unknown class")
    pixels = np.frombuffer(data, np.uint8, offset=1 + labels.nbytes).reshape(count, *task.shape)
    return Tiles(Dataset(task.classes, pixels, labels.astype(np.int64)), np.arange(count))


def pooled(shares: Sequence[Tiles]) -> Tiles:
    pixels, labels = map(np.concatenate, zip(*(s.batch(slice(None)) for s in shares), strict=True))
    return Tiles(Dataset(shares[0].dataset.classes, pixels, labels), np.arange(len(labels)))
