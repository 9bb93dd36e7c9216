"""Labelled tiles, and views of some of them."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flycube_payload.settings.data import class_key

#: Height, width, channels.
Shape = tuple[int, int, int]
Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]

# The kernel maps far more than the page that was touched, so release often.
_TILES_BETWEEN_RELEASES = 16


@dataclass(frozen=True)
class Task:
    """All that a node without tiles must know to build the model."""

    classes: tuple[str, ...]
    shape: Shape


@dataclass(frozen=True)
class Origins:
    """Where each tile came from."""

    #: Writers, or the folders above the class folders. "" is nobody.
    owner_names: tuple[str, ...]
    owners: Indices
    for_testing: NDArray[np.bool_]


class Dataset:
    """Tiles in memory, or in the file mapping that `pixels` views."""

    def __init__(
        self,
        classes: tuple[str, ...],
        pixels: Pixels,
        labels: Indices,
        synthetic: bool = False,
        mapping: mmap.mmap | None = None,
        origins: Origins | None = None,
    ) -> None:
        self.classes = classes
        self.shape: Shape = (pixels.shape[1], pixels.shape[2], pixels.shape[3])
        self.labels = labels
        self.synthetic = synthetic
        self.origins = origins or Origins(("",), np.zeros_like(labels), np.zeros_like(labels, bool))
        self._pixels = pixels
        self._mapping = mapping

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def task(self) -> Task:
        return Task(self.classes, self.shape)

    def classes_outside(self, classes: Sequence[str]) -> list[str]:
        known = set(map(class_key, classes))
        return [name for name in self.classes if class_key(name) not in known]

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """The same tiles, numbered by a list that has all of their classes."""
        numbers = {class_key(name): number for number, name in enumerate(classes)}
        labels = np.array([numbers[class_key(name)] for name in self.classes])[self.labels]
        return Dataset(classes, self._pixels, labels, self.synthetic, self._mapping, self.origins)

    def read(self, indices: Indices) -> Pixels:
        """A copy of these tiles. Mapped pages are given back, because they count as memory."""
        batch = np.empty((len(indices), *self.shape), np.uint8)
        for start in range(0, len(indices), _TILES_BETWEEN_RELEASES):
            part = slice(start, start + _TILES_BETWEEN_RELEASES)
            batch[part] = self._pixels[indices[part]]
            if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
                self._mapping.madvise(mmap.MADV_DONTNEED)
        return batch


@dataclass(frozen=True, eq=False)
class Tiles:
    """Some of a data set's tiles, such as one satellite's share."""

    dataset: Dataset
    indices: Indices

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def labels(self) -> Indices:
        return self.dataset.labels[self.indices]

    def batch(self, positions: Indices | slice) -> tuple[Pixels, Indices]:
        chosen = self.indices[positions]
        return self.dataset.read(chosen), self.dataset.labels[chosen]
