"""The workload of a Flower app, which reads its own data and gives its own accuracy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from flycube_payload.data import Dataset, Split, Tiles
from flycube_payload.errors import InputError
from flycube_payload.flower import ACCURACY
from flycube_payload.node import Weights
from flycube_tools.mission import Mission
from flycube_tools.workload import Workload


@dataclass(frozen=True)
class FlowerWorkload(Workload):
    #: A payload's models keep the accuracy, since that is how a run on hardware learns of it.
    on_board: bool = False

    @classmethod
    def of(cls, mission: Mission, on_board: bool) -> Self:
        if mission.dataset and not mission.flower.data_key:
            raise InputError(
                "A Flower app reads its own data. Set flower.data_key to the key of its run "
                "config that takes the path."
            )
        if mission.dataset and not mission.dataset.exists():
            raise InputError(f"There is no data at {mission.dataset}.")
        none = np.empty(0, np.int64)
        dataset = Dataset((), np.empty((0, 1, 1, 1), np.uint8), none)
        return cls(mission, dataset, Split(Tiles(dataset, none), {}), on_board=on_board)

    @property
    def source(self) -> str:
        return str(self.mission.dataset or "the Flower app's own")

    def score(self, weights: Weights) -> float | None:
        return float(weights[ACCURACY][0]) if ACCURACY in weights else None

    def recalibrated(self, weights: Weights) -> Weights:
        return weights

    def save(self, path: Path, weights: Weights) -> None:
        kept = [name for name in weights if self.on_board or name != ACCURACY]
        super().save(path, {name: weights[name] for name in kept})
