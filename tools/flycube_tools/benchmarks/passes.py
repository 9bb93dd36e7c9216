"""Ground passes beside Skyfield's, and how our time grows. Times are CPU seconds."""

import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import median
from time import process_time

from flycube_payload.errors import InputError
from flycube_payload.orbits.elements import DAY_S, Satellite
from flycube_payload.orbits.ephemeris import ephemerides
from flycube_payload.orbits.passes import ground_passes
from flycube_payload.orbits.stations import PAPER_STATIONS
from flycube_payload.orbits.walker import walker
from flycube_tools.benchmarks import Metric

FIDELITY = "modelled"
PEER = "Skyfield's find_events; for scaled_time_s, our small case times the growth in work"
MASK_DEG = 10
#: Planes, satellites a plane and days.
SMALL, LARGE = (2, 5, 7), (10, 10, 90)
_REPEATS = 3
_EDGE_LIMIT_S = 1.0
_SKYFIELD_CULMINATION = 1

#: Rises and sets, by satellite and station. The ends of the interval are neither.
_Edges = dict[tuple[str, int], list[float]]


def our_edges(satellites: list[Satellite], start: datetime, days: float) -> _Edges:
    edges: _Edges = defaultdict(list)
    for ephemeris in ephemerides(satellites, start, days * DAY_S):
        for found in ground_passes(ephemeris, PAPER_STATIONS, MASK_DEG):
            edges[ephemeris.satellites[found.satellite].name, found.station] += [
                time_s for time_s in (found.rise_s, found.set_s) if 0 < time_s < days * DAY_S
            ]
    return edges


def skyfield_edges(satellites: list[Satellite], start: datetime, days: float) -> _Edges:
    from skyfield.api import EarthSatellite, load, wgs84

    timescale = load.timescale(builtin=True)
    first, last = (timescale.from_datetime(start + timedelta(days=day)) for day in (0, days))
    edges = {}
    for satellite in satellites:
        peer = EarthSatellite.from_satrec(satellite.satrec, timescale)
        for index, station in enumerate(PAPER_STATIONS):
            site = wgs84.latlon(station.lat, station.lon, station.altitude_m)
            times, events = peer.find_events(site, first, last, altitude_degrees=MASK_DEG)
            times_s = (times.tt - first.tt) * DAY_S
            edges[satellite.name, index] = times_s[events != _SKYFIELD_CULMINATION].tolist()
    return edges


def worst_difference_s(ours: _Edges, theirs: _Edges) -> float:
    """Infinite if either has a pass that the other lacks."""
    worst_s = 0.0
    for pair in ours.keys() | theirs.keys():
        first, second = ours.get(pair, []), theirs.get(pair, [])
        if len(first) != len(second):
            return math.inf
        worst_s = max([worst_s, *(abs(a - b) for a, b in zip(first, second, strict=True))])
    return worst_s


def _our_time_s(satellites: list[Satellite], start: datetime, days: float) -> float:
    began_s = process_time()
    our_edges(satellites, start, days)
    return process_time() - began_s


def measure(seed: int) -> dict[str, Metric]:
    try:
        import skyfield.api  # noqa: F401 - Loaded now, so that the peer is not charged for it.
    except ImportError:
        raise InputError("This benchmark's peer is missing. Run: pip install skyfield") from None
    start = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=seed % 365)
    small, large = (walker("star", *case[:2], 500, 90, 1, start) for case in (SMALL, LARGE))

    began_s = process_time()
    theirs = skyfield_edges(small, start, SMALL[2])
    peer_s = process_time() - began_s
    difference_s = worst_difference_s(our_edges(small, start, SMALL[2]), theirs)
    if difference_s > _EDGE_LIMIT_S:
        raise RuntimeError(f"A pass differs from Skyfield's by {difference_s:.2f} s.")
    small_s = median(_our_time_s(small, start, SMALL[2]) for _ in range(_REPEATS))
    return {
        "time_s": Metric(ours=small_s, peer=peer_s, unit="s"),
        "edge_difference_s": Metric(ours=difference_s, peer=_EDGE_LIMIT_S, unit="s; peer: limit"),
        "scaled_time_s": Metric(
            ours=_our_time_s(large, start, LARGE[2]),
            peer=small_s * math.prod(LARGE) / math.prod(SMALL),
            unit="s",
        ),
    }
