"""Scores a closed-form mission's models. They share their features, so those are computed once."""

import numpy as np

from flycube_payload.closed_form import LinearClassifier
from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.data import Task, Tiles
from flycube_payload.node import Weights
from flycube_payload.plan import Plan
from flycube_payload.trained import BATCH_TILES

#: The features of tiles past this are computed anew for each model.
KEPT_BYTES = 64 * 2**20


class ClosedFormScorer:
    def __init__(self, plan: Plan, task: Task, tiles: Tiles) -> None:
        self._plan, self._task, self._tiles = plan, task, tiles
        #: By the features' fingerprint, and the batch's first tile.
        self._kept: dict[tuple[bytes, int], tuple[Floats, np.ndarray]] = {}
        self._kept_bytes = 0

    def accuracy(self, weights: Weights) -> float:
        classifier, right = LinearClassifier(self._plan, self._task, weights), 0
        for start in range(0, len(self._tiles), BATCH_TILES):
            values, labels = self._batch(classifier, start)
            right += int(np.count_nonzero(classifier.head.logits(values).argmax(axis=1) == labels))
        return right / len(self._tiles)

    def _batch(self, classifier: LinearClassifier, start: int) -> tuple[Floats, np.ndarray]:
        key = classifier.features.fingerprint, start
        if key in self._kept:
            return self._kept[key]
        pixels, labels = self._tiles.batch(slice(start, start + BATCH_TILES))
        values = classifier.features(pixels)
        if self._kept_bytes + values.nbytes <= KEPT_BYTES:
            self._kept[key] = values, labels
            self._kept_bytes += values.nbytes
        return values, labels
