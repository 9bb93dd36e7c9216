"""Signals between nodes in orbit, whether or not the contact plan uses the pair."""

from functools import lru_cache

import numpy as np

from flycube_hil.geometry import Geometry, Path
from flycube_payload.orbits.budget import LinkBudget
from flycube_payload.orbits.earth import Floats
from flycube_payload.orbits.passes import LIGHT_KM_S
from flycube_payload.orbits.sky import Sky
from flycube_payload.orbits.world import World
from flycube_payload.plan import GROUND_ID

#: One pass of array arithmetic serves a sender for this many seconds.
_BLOCK_S = 16


def geometry_of(world: World) -> Geometry | None:
    """None where the contacts alone must say who hears whom."""
    if world.sky is None or world.settings.profile == "paper":
        return None
    return Orbiting(world.sky, LinkBudget(world.settings))


class Orbiting:
    """Nodes hold still for each second. Node 0 is whichever station sees the satellite highest."""

    def __init__(self, sky: Sky, budget: LinkBudget) -> None:
        self._sky = sky
        self._budget = budget
        self._horizon_s = sky.ephemeris.duration_s
        self._positions_km = lru_cache(maxsize=4)(self._block_positions_km)
        self._ranges_km = lru_cache(maxsize=256)(self._block_ranges_km)
        self._paths = lru_cache(maxsize=1024)(self._second_paths)

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        if mission_time_s > self._horizon_s:
            return None
        if receiver == GROUND_ID:
            sender, receiver = receiver, sender
        return self._paths(sender, max(int(mission_time_s), 0)).get(receiver)

    def _second_paths(self, sender: int, second: int) -> dict[int, Path]:
        block, offset = divmod(second, _BLOCK_S)
        range_km = self._ranges_km(sender, block)[:, offset]
        seen = np.flatnonzero(range_km < np.inf)
        signals_dbm = self._budget.received_dbm(range_km[seen]).tolist()
        paths = map(Path, signals_dbm, (range_km[seen] / LIGHT_KM_S).tolist())
        return dict(zip((seen + 1).tolist(), paths, strict=True))

    def _block_ranges_km(self, sender: int, block: int) -> Floats:
        """By satellite and second; infinite out of sight."""
        positions_km = self._positions_km(block)
        if sender == GROUND_ID:
            range_km, sight = self._sky.ground_view(positions_km)
        else:
            range_km, sight = self._sky.space_view(positions_km[:, [sender - 1]], positions_km)
        return np.where(sight > 0, range_km, np.inf)

    def _block_positions_km(self, block: int) -> Floats:
        return self._sky.positions_km(np.linspace(0.5, _BLOCK_S - 0.5, _BLOCK_S) + block * _BLOCK_S)
