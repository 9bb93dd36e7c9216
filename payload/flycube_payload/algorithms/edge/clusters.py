"""Each round's edge and clients. They follow from the plan, so every node finds the same."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flycube_payload.errors import InputError
from flycube_payload.orbits.optical import ratio
from flycube_payload.orbits.snapshots import Snapshots, snapshots_of
from flycube_payload.plan import Plan


class Cluster(NamedTuple):
    edge: int
    clients: tuple[int, ...]
    #: The mission time before which the round does not start.
    start_s: float


def clusters_of(plan: Plan) -> list[Cluster]:
    """By round. Without positions satellite 1 is the edge, and all others are its clients."""
    if plan.orbits.has_positions:
        return _in_orbit(snapshots_of(plan))
    clients = () if plan.fello.mode == "alone" else plan.satellite_ids[1:]
    return [Cluster(1, clients, 0.0)] * plan.algorithm.rounds


def next_in_line(plan: Plan, root: int, slot: int, holders: list[int]) -> list[int]:
    """Those to whom `holders` pass on the result that the last edge, `root`, made in `slot`."""
    if plan.orbits.profile != "optical":  # One broadcast, which the relay carries further.
        return [other for other in plan.satellite_ids if other != root and root in holders]
    tree = snapshots_of(plan).tree(root, slot)
    return [child for holder in holders for child in tree.get(holder, ())]


@lru_cache(maxsize=1)
def _in_orbit(snapshots: Snapshots) -> list[Cluster]:
    plan, settings = snapshots.plan, snapshots.plan.fello
    if settings.mode == "alone":
        edge = int(snapshots.from_station(0)[0].argmin()) + 1
        return [Cluster(edge, (), slot * snapshots.slot_s) for slot in range(plan.algorithm.rounds)]
    clusters: list[Cluster] = []
    edge, formed_size = 0, 0
    clients: set[int] = set()
    for slot in range(plan.algorithm.rounds):
        ranges_km, elevations_deg = snapshots.from_station(slot)
        last_edge = edge
        if not edge or elevations_deg[edge - 1] < plan.orbits.min_elevation_deg:
            edge = int(ranges_km.argmin()) + 1
        passing = _passing(snapshots, edge, slot)
        clients &= passing
        is_due = settings.recluster_rounds and slot % settings.recluster_rounds == 0
        has_shrunk = len(clients) <= settings.recluster_below * formed_size
        if edge != last_edge or (is_due and has_shrunk):
            clients, formed_size = passing, len(passing)
        clusters.append(Cluster(edge, tuple(sorted(clients)), slot * snapshots.slot_s))
    if not any(cluster.clients for cluster in clusters):
        by_distance = settings.cluster_by == "distance"
        raise InputError(
            "The edge never has a client in sight and in range. Add satellites, or "
            + ("raise fello.max_distance_km." if by_distance else "lower fello.min_snr_db.")
        )
    return clusters


def _passing(snapshots: Snapshots, edge: int, slot: int) -> set[int]:
    settings, ranges_km = snapshots.plan.fello, snapshots.ranges_km(edge, slot)
    if settings.cluster_by == "distance":
        return {int(index) + 1 for index in np.flatnonzero(ranges_km <= settings.max_distance_km)}
    in_sight = (int(index) + 1 for index in np.flatnonzero(ranges_km < np.inf))
    least = ratio(settings.min_snr_db)
    return {other for other in in_sight if snapshots.snr(edge, other, slot) >= least}
