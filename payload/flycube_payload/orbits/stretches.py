"""Cuts the time that two nodes see each other into stretches of one link quality."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flycube_payload.orbits.budget import LinkBudget
from flycube_payload.orbits.earth import Floats
from flycube_payload.orbits.sky import Sky
from flycube_payload.plan import GROUND_ID

#: Rates change on this grid. The ends of a sighting are interpolated between its points.
STEP_S = 10.0
_STEPS_AT_ONCE = 1440
_PAIRS_AT_ONCE = 32

Integers = NDArray[np.int64]


class Stretches(NamedTuple):
    """Columns of a table, sorted by pair and then by time."""

    a: Integers
    b: Integers
    start_s: Floats
    end_s: Floats
    #: The worst in the stretch, as is the speed at which the range changes.
    range_km: Floats
    km_per_s: Floats

    def where(self, rows: NDArray[np.bool_] | Integers) -> "Stretches":
        return Stretches._make(column[rows] for column in self)

    def joined(self, kinds: Integers) -> tuple["Stretches", Integers]:
        """Abutting stretches of one pair and kind as one, and the kind of each."""
        if not len(kinds):
            return self, kinds
        a, b, start_s, end_s, range_km, km_per_s = self
        is_new = (np.diff(a) != 0) | (np.diff(b) != 0) | (np.diff(kinds) != 0)
        firsts = np.flatnonzero(np.r_[True, is_new | (start_s[1:] > end_s[:-1])])
        worst = (np.maximum.reduceat(column, firsts) for column in (end_s, range_km, km_per_s))
        return Stretches(a[firsts], b[firsts], start_s[firsts], *worst), kinds[firsts]


def find_stretches(
    sky: Sky, pairs: Sequence[tuple[int, int]], budget: LinkBudget, horizon_s: float
) -> Stretches:
    """For these pairs of satellites, and for each satellite with the stations, if there are any."""
    nothing = Stretches._make(np.empty(0, kind) for kind in (int, int, float, float, float, float))
    tables = [nothing]
    for block in _blocks(sky, np.array(pairs, dtype=np.int64).reshape(-1, 2), horizon_s):
        steps = _steps_in_sight(*block)
        tables.append(steps.joined(budget.grades(steps.range_km, steps.km_per_s))[0])
    table = Stretches._make(map(np.concatenate, zip(*tables, strict=True)))
    return table.where(np.lexsort((table.start_s, table.b, table.a)))


def _blocks(
    sky: Sky, pairs: Integers, horizon_s: float
) -> Iterator[tuple[Integers, Integers, Floats, Floats, Floats]]:
    """Pieces small enough to stay in the processor's cache."""
    grid_s = np.r_[np.arange(0, horizon_s, STEP_S), horizon_s]
    ids = np.arange(1, len(sky.names) + 1)
    for first in range(0, len(grid_s) - 1, _STEPS_AT_ONCE):
        times_s = grid_s[first : first + _STEPS_AT_ONCE + 1]
        positions_km = sky.positions_km(times_s)
        if sky.stations:
            yield np.full_like(ids, GROUND_ID), ids, times_s, *sky.ground_view(positions_km)
        for row in range(0, len(pairs), _PAIRS_AT_ONCE):
            a, b = pairs[row : row + _PAIRS_AT_ONCE].T
            yield a, b, times_s, *sky.space_view(positions_km[:, a - 1], positions_km[:, b - 1])


def _steps_in_sight(
    a: Integers, b: Integers, times_s: Floats, range_km: Floats, sight: Floats
) -> Stretches:
    """One row for each step of the grid in which `sight` is ever positive."""
    pair, step = np.nonzero((sight[:, :-1] > 0) | (sight[:, 1:] > 0))
    before, after = sight[pair, step], sight[pair, step + 1]
    crossing = before / np.where(before == after, 1, before - after)
    opens, closes = np.where(before > 0, 0, crossing), np.where(after > 0, 1, crossing)
    from_km = range_km[pair, step]
    moved_km = range_km[pair, step + 1] - from_km
    from_s, length_s = times_s[step], np.diff(times_s)[step]
    return Stretches(
        a[pair],
        b[pair],
        from_s + opens * length_s,
        from_s + closes * length_s,
        from_km + np.maximum(opens * moved_km, closes * moved_km),
        np.abs(moved_km) / length_s,
    )
