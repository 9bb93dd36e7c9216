"""The constellation at the start of each FELLO round, which costs far less than a contact plan."""

from functools import lru_cache

import numpy as np

from flycube_payload.errors import InputError
from flycube_payload.orbits.earth import Floats
from flycube_payload.orbits.listing import some_of
from flycube_payload.orbits.optical import OpticalBudget
from flycube_payload.orbits.sky import Sky, stations_of
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream

#: The tree joins a satellite only to so many of its nearest, which bounds the work.
_TREE_NEIGHBOURS = 20
_TINY = 1e-100


class Snapshots:
    """Satellites and pointing errors hold still for a slot. Arrays have satellite 1 at index 0."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.sky = Sky.of(plan)
        self.budget = OpticalBudget(plan.optical)
        self.slot_s = plan.fello.round_period_s
        self._station = stations_of(plan.orbits)[0]
        self._positions_km = lru_cache(maxsize=4)(self._find_positions_km)
        self.ranges_km = lru_cache(maxsize=64)(self._find_ranges_km)
        self.tree = lru_cache(maxsize=1)(self._find_tree)

    def from_station(self, slot: int) -> tuple[Floats, Floats]:
        """Each satellite's range in km, and its elevation in degrees."""
        paths_km = self._positions_km(slot).T - self._station.position_km
        ranges_km = np.linalg.norm(paths_km, axis=1)
        sines = np.clip(paths_km @ self._station.zenith / ranges_km, -1, 1)
        return ranges_km, np.degrees(np.arcsin(sines))

    def snr(self, a: int, b: int, slot: int) -> float:
        """Of the laser link, as a ratio: the same both ways, and zero out of sight."""
        scale_rad = self.plan.optical.pointing_error_urad * 1e-6
        random = stream(self.plan.seed, "pointing", slot, *sorted((a, b)))
        errors_rad = random.rayleigh(scale_rad), random.rayleigh(scale_rad)
        return self.budget.snr(float(self.ranges_km(a, slot)[b - 1]), errors_rad)

    def _find_positions_km(self, slot: int) -> Floats:
        return self.sky.positions_km(np.array([slot * self.slot_s]))[:, :, 0]

    def _find_ranges_km(self, satellite: int, slot: int) -> Floats:
        """To each other satellite, and infinite out of sight."""
        positions_km = self._positions_km(slot)
        ranges_km, sight = self.sky.space_view(positions_km[:, [satellite - 1]], positions_km)
        sight[satellite - 1] = 0
        return np.where(sight > 0, ranges_km, np.inf)

    def _find_tree(self, root: int, slot: int) -> dict[int, list[int]]:
        """Each satellite's children on the paths of least summed 1 / SNR^2, which shun fades.

        Dijkstra's method, so that only the links that it meets are worked out.
        """
        count = self.plan.satellites
        costs, parents = np.full(count, np.inf), np.zeros(count, int)
        is_open = np.ones(count, bool)
        costs[root - 1] = 0
        children: dict[int, list[int]] = {}
        while is_open.any():
            index = int(np.flatnonzero(is_open)[costs[is_open].argmin()])
            if costs[index] == np.inf:
                cut_off = some_of([str(n + 1) for n in np.flatnonzero(is_open)])
                raise InputError(
                    f"No chain of laser links carries the result from {root} to {cut_off}. "
                    'Add satellites, or use orbits.profile = "lora", which can wait for contacts.'
                )
            is_open[index] = False
            children.setdefault(int(parents[index]), []).append(index + 1)
            for other in self.ranges_km(index + 1, slot).argsort()[:_TREE_NEIGHBOURS].tolist():
                snr = self.snr(index + 1, other + 1, slot) if is_open[other] else 0.0
                if snr > _TINY and (through := costs[index] + snr**-2) < costs[other]:
                    costs[other], parents[other] = through, index + 1
        return children


def snapshots_of(plan: Plan) -> Snapshots:
    """All the nodes of one process share them."""
    keys = {"seed", "satellites", "orbits", "optical", "fello", "algorithm"}
    return _snapshots(plan.model_dump_json(include=keys))


@lru_cache(maxsize=1)
def _snapshots(plan_json: str) -> Snapshots:
    return Snapshots(Plan.model_validate_json(plan_json))
