"""The Earth's shape and rotation. Positions are Earth-fixed, in kilometres."""

from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from flycube_payload.orbits.elements import DAY_S, sgp4_days

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

#: WGS84.
EQUATOR_RADIUS_KM = 6378.137
FLATTENING = 1 / 298.257223563
GRAVITY_KM3_S2 = 398_600.4418
ROTATION_RAD_S = 7.292115855e-5

_J2000_DAYS = sgp4_days(datetime(2000, 1, 1, 12, tzinfo=UTC))

#: TT - UT1 on each 1 January, from the IERS.
_DELTA_T_FIRST_YEAR = 1999
_DELTA_T_S = (
    63.47, 63.83, 64.09, 64.30, 64.47, 64.57, 64.69, 64.85, 65.15, 65.46,
    65.78, 66.07, 66.32, 66.60, 66.91, 67.28, 67.64, 68.10, 68.59, 68.97,
    69.22, 69.36, 69.36, 69.29, 69.20, 69.18, 69.14, 69.11,
)  # fmt: skip
_FIRST_TT_MINUS_UTC_S = 64.184
#: The (year, month) that each later leap second preceded.
_LEAP_SECONDS = ((2006, 1), (2009, 1), (2012, 7), (2015, 7), (2017, 1))


def j2000_days(start: datetime, times_s: Floats) -> Floats:
    return sgp4_days(start) - _J2000_DAYS + times_s / DAY_S


def ut1_minus_utc_s(time: datetime) -> float:
    """Under 0.9 s, but it moves the edges of a slow or grazing pass by more than that."""
    years = 2000 + (sgp4_days(time) - _J2000_DAYS) / 365.25 - _DELTA_T_FIRST_YEAR
    if years < 0:
        return 0.0
    leaps = sum(time >= datetime(*month, 1, tzinfo=UTC) for month in _LEAP_SECONDS)
    delta_t_s = float(np.interp(years, range(len(_DELTA_T_S)), _DELTA_T_S))
    return _FIRST_TT_MINUS_UTC_S + leaps - delta_t_s


def sidereal_angle_rad(start: datetime, times_s: Floats) -> Floats:
    """Greenwich mean sidereal time (IAU 1982), by which SGP4's TEME frame is defined."""
    days = j2000_days(start, times_s + ut1_minus_utc_s(start))
    return np.radians(280.46061837 + 360.98564736629 * days + 0.000387933 * (days / 36525) ** 2)


def earth_fixed(vectors: Floats, sidereal_rad: Floats) -> Floats:
    """Turn TEME vectors, whose last axis is x, y and z, with the Earth."""
    cos, sin = np.cos(sidereal_rad), np.sin(sidereal_rad)
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.stack([cos * x + sin * y, cos * y - sin * x, z], axis=-1)


def dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.einsum("...i,...i->...", first, second)
    return products
