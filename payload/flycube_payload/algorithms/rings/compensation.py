"""Historical compensation: what takes the place of a sum that did not come in time.

A stable neighbour's last sum stands in, with its weight. For any other the paper adds the running
aggregate, which in a weighted mean is the same as adding nothing. Either way the place is taken,
and the missing sum is dropped when it comes.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.codecs.bitstream import Integers
from flycube_payload.link_history import extended, is_stable
from flycube_payload.node import Checkpoint, Node


class Terms(NamedTuple):
    """A decoded sum, of these satellites in that round."""

    round: int
    satellites: frozenset[int]
    weight: int
    positions: Integers
    values: Vector


class Compensation:
    """For one sum. What it learns counts only once it is saved, along with that sum."""

    def __init__(self, node: Node, number: int, history_rounds: int) -> None:
        self._node = node
        self._round = number
        self._history_rounds = history_rounds
        self._writes: dict[str, object] = {}

    def heard(self, neighbour: str, terms: Terms, has_stand_in: bool) -> None:
        self._record(neighbour, True)
        # A sum with a stand-in would carry that past its age, and does not say whose it is.
        if self._history_rounds and not has_stand_in:
            arrays = terms.positions.astype("<u4").tobytes(), terms.values.astype("<f4").tobytes()
            kept = (terms.round, sorted(terms.satellites), terms.weight, *arrays)
            self._writes[f"rings/last/{neighbour}"] = kept

    def stand_in(self, neighbour: str, missing: Collection[int]) -> Terms | None:
        """Only for satellites that are `missing`, as any other may have its own term."""
        was_stable = self._record(neighbour, False)
        if not (was_stable and (kept := self._node.restore(f"rings/last/{neighbour}"))):
            return None
        number, satellites, weight, positions, values = kept
        if self._round - number > self._history_rounds or not set(satellites) <= set(missing):
            return None
        places = np.frombuffer(positions, "<u4").astype(np.int64)
        return Terms(number, frozenset(satellites), weight, places, np.frombuffer(values, "<f4"))

    def save(self, step: Checkpoint) -> None:
        for name, value in self._writes.items():
            step.save(name, value)

    def _record(self, neighbour: str, worked: bool) -> bool:
        """Whether the neighbour was stable until now."""
        history = self._node.restore(f"rings/history/{neighbour}", [])
        self._writes[f"rings/history/{neighbour}"] = extended(history, worked)
        return is_stable(history)
