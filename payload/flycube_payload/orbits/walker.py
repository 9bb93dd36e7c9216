"""Walker constellations: circular orbits in evenly spaced planes."""

import math
from datetime import datetime
from typing import Literal

from flycube_payload.errors import InputError
from flycube_payload.orbits.earth import EQUATOR_RADIUS_KM, GRAVITY_KM3_S2
from flycube_payload.orbits.elements import DAY_S, Satellite, mean_elements

MAX_SATELLITES = 100_000
_NODE_SPREAD_DEG = {"star": 180, "delta": 360}


def walker(
    kind: Literal["star", "delta"],
    planes: int,
    per_plane: int,
    altitude_km: float,
    inclination_deg: float,
    phasing: int,
    epoch: datetime,
) -> list[Satellite]:
    """Plane by plane, in ring order. The altitude is over the equator, and there is no drag."""
    if min(planes, per_plane) < 1 or planes * per_plane > MAX_SATELLITES:
        raise InputError(
            f"A constellation has 1 to {MAX_SATELLITES:,} satellites, "
            f"not {planes} planes of {per_plane}."
        )
    if not 100 <= altitude_km <= 100_000:
        raise InputError(f"The altitude must be from 100 to 100,000 km, not {altitude_km:g}.")
    if not 0 <= inclination_deg <= 180:
        raise InputError(f"The inclination must be from 0 to 180 degrees, not {inclination_deg:g}.")
    if not 0 <= phasing < planes:
        raise InputError(f"With {planes} planes the phasing is 0 to {planes - 1}, not {phasing}.")
    period_s = math.tau * math.sqrt((EQUATOR_RADIUS_KM + altitude_km) ** 3 / GRAVITY_KM3_S2)
    return [
        Satellite(
            f"P{plane + 1}-S{slot + 1}",
            mean_elements(
                epoch,
                revolutions_per_day=DAY_S / period_s,
                inclination_deg=inclination_deg,
                node_deg=_NODE_SPREAD_DEG[kind] * plane / planes,
                anomaly_deg=360 * (slot + phasing * plane / planes) / per_plane % 360,
            ),
        )
        for plane in range(planes)
        for slot in range(per_plane)
    ]
