"""When the Earth, taken as a sphere, hides the Sun's centre from a satellite."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from flycube_payload.orbits.earth import (
    EQUATOR_RADIUS_KM,
    Floats,
    Indices,
    dot,
    earth_fixed,
    j2000_days,
    sidereal_angle_rad,
)
from flycube_payload.orbits.ephemeris import Ephemeris
from flycube_payload.orbits.windows import find_windows


class Eclipse(NamedTuple):
    satellite: int
    start_s: float
    end_s: float


def sun_direction(start: datetime, times_s: Floats) -> Floats:
    """Earth-fixed unit vectors, by the Astronomical Almanac's series, good to 0.01 degrees."""
    days = j2000_days(start, times_s)
    anomaly = np.radians(357.528 + 0.9856003 * days)
    centre_deg = 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    longitude = np.radians(280.460 + 0.9856474 * days + centre_deg)
    tilt = np.radians(23.439 - 4e-7 * days)
    axes = [np.cos(longitude), np.cos(tilt) * np.sin(longitude), np.sin(tilt) * np.sin(longitude)]
    return earth_fixed(np.stack(axes, axis=-1), sidereal_angle_rad(start, times_s))


def eclipses(ephemeris: Ephemeris) -> list[Eclipse]:
    """In order of starting, cut at the ephemeris's ends."""

    def shadow_depth_km(satellites: Indices, times_s: Floats) -> Floats:
        position_km = ephemeris.positions_km(satellites, times_s)
        to_limb_km = np.sqrt(np.maximum(dot(position_km, position_km) - EQUATOR_RADIUS_KM**2, 0))
        return -dot(position_km, sun_direction(ephemeris.start, times_s)) - to_limb_km

    found = find_windows(shadow_depth_km, len(ephemeris.satellites), ephemeris.times_s)
    spans = map(Eclipse, found.row.tolist(), found.start_s.tolist(), found.end_s.tolist())
    return sorted(spans, key=lambda eclipse: eclipse.start_s)
