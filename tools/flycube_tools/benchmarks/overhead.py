"""Bytes sent down in one overhead pass, with adaptive rate and with a fixed one."""

import math

import numpy as np

from flycube_bus.dictionary import RATE_NAMES
from flycube_bus.rates import LADDER, sensitivity_dbm
from flycube_hil.constellation import Constellation
from flycube_hil.geometry import Geometry, Path
from flycube_hil.link_settings import LinkSettings
from flycube_hil.orbit_geometry import geometry_of
from flycube_payload.contacts import Schedule
from flycube_payload.link.objects import CHUNK_BYTES
from flycube_payload.orbits.world import World, build_world
from flycube_payload.plan import Plan
from flycube_tools.benchmarks import Metric

FIDELITY = "emulated"
PEER = "the fastest fixed rate that closes the whole pass"
_OVERHEAD_AT_S = 240.0
_MORE_THAN_FITS_BYTES = 1_500_000


class _Limited:
    """Hides any signal that would tempt the link to a faster rate."""

    def __init__(self, geometry: Geometry, most_dbm: float) -> None:
        self._geometry = geometry
        self._most_dbm = most_dbm

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        path = self._geometry.path(sender, receiver, mission_time_s)
        return path and path._replace(signal_dbm=min(path.signal_dbm, self._most_dbm))


def _world(latitude_deg: float, longitude_deg: float) -> World:
    orbits = {"source": "walker", "stations": [(latitude_deg, longitude_deg)], "hours": 24}
    world = build_world(
        Plan.model_validate({"satellites": 1, "ground_station": True, "orbits": orbits})
    )
    assert world
    return world


def _overhead_world() -> World:
    sky = _world(90, 0).sky
    assert sky
    x, y, z = sky.positions_km(np.array([_OVERHEAD_AT_S])).ravel()
    return _world(math.degrees(math.atan2(z, math.hypot(x, y))), math.degrees(math.atan2(y, x)))


def _bytes_down(world: World, geometry: Geometry, seed: int) -> int:
    link = LinkSettings(rate=world.home_rate)
    with Constellation([1], [0], link, seed, geometry=geometry) as bench:
        bench.follow(1, Schedule(world.contacts, lambda: bench.loop.now_s - bench.ready_s))
        bench.stores[1].post([0], "object", bytes(_MORE_THAN_FITS_BYTES))
        bench.loop.run_for(3 * _OVERHEAD_AT_S)
        ground = bench.stores[0]
        return CHUNK_BYTES * len(ground.chunk_positions(*ground.partials()[0]))


def measure(seed: int) -> dict[str, Metric]:
    world = _overhead_world()
    geometry = geometry_of(world)
    assert geometry
    home_dbm = sensitivity_dbm(*LADDER[RATE_NAMES.index(world.home_rate)])
    adaptive, fixed = (
        _bytes_down(world, g, seed) for g in (geometry, _Limited(geometry, home_dbm))
    )
    return {"stored_bytes": Metric(ours=adaptive, peer=fixed, unit="B")}
