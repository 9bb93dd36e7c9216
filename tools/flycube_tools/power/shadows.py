"""The eclipses that a power budget must get through."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from flycube_payload.errors import InputError
from flycube_payload.orbits import sky
from flycube_payload.orbits.earth import EQUATOR_RADIUS_KM, GRAVITY_KM3_S2
from flycube_payload.orbits.eclipses import eclipses
from flycube_payload.orbits.ephemeris import Ephemeris, ephemerides
from flycube_tools.mission import Mission
from flycube_tools.orbit_options import Sky
from flycube_tools.progress import say

DEFAULT_ALTITUDE_KM = 500.0


class Shadows(NamedTuple):
    """Whole orbits of one satellite, which are taken to repeat."""

    name: str
    duration_s: float
    eclipses_s: list[tuple[float, float]]

    @property
    def fraction(self) -> float:
        return sum(end_s - start_s for start_s, end_s in self.eclipses_s) / self.duration_s

    @property
    def longest_s(self) -> float:
        return max((end_s - start_s for start_s, end_s in self.eclipses_s), default=0.0)


def circular(altitude_km: float | None, beta_deg: float | None) -> Shadows:
    """In a cylindrical shadow."""
    altitude_km = DEFAULT_ALTITUDE_KM if altitude_km is None else altitude_km
    beta_deg = beta_deg or 0.0
    if not 100 <= altitude_km <= 100_000:
        raise InputError(f"--altitude-km must be from 100 to 100,000, not {altitude_km:g}.")
    if not abs(beta_deg) <= 90:
        raise InputError(f"--beta-deg must be from -90 to 90, not {beta_deg:g}.")
    radius_km = EQUATOR_RADIUS_KM + altitude_km
    period_s = math.tau * math.sqrt(radius_km**3 / GRAVITY_KM3_S2)
    cosine = math.sqrt(1 - (EQUATOR_RADIUS_KM / radius_km) ** 2) / math.cos(math.radians(beta_deg))
    dark_s = period_s * math.acos(min(cosine, 1)) / math.pi
    name = f"a circular orbit at {altitude_km:g} km, beta {beta_deg:g} degrees"
    return Shadows(name, period_s, [(0, dark_s)])


def of_mission(plan: Mission) -> list[Shadows]:
    if plan.orbits.source in ("bench", "plan"):
        period_s = plan.power.period_s
        dark_s = period_s * plan.power.eclipse_fraction
        return [Shadows("the mission's power.eclipse_fraction", period_s, [(0, dark_s)])]
    return _followed([sky.Sky.of(plan).ephemeris])


def of_sky(chosen: Sky) -> list[Shadows]:
    return _followed(ephemerides(*chosen))


def _followed(batches: Iterable[Ephemeris]) -> list[Shadows]:
    found = []
    for ephemeris in batches:
        spans = defaultdict(list)
        for index, start_s, end_s in eclipses(ephemeris):
            spans[index].append((start_s, end_s))
        for index, satellite in enumerate(ephemeris.satellites):
            if index in ephemeris.faults:
                say(f"Skipped {satellite.name}: {ephemeris.faults[index]}")
                continue
            period_s = math.tau / satellite.satrec.no_kozai * 60
            if ephemeris.duration_s < 2 * period_s:
                raise InputError(
                    f"A budget needs two whole orbits: {period_s / 1800:.1f} hours for "
                    f"{satellite.name}. Raise --hours, or a mission's orbits.hours."
                )
            # Part of an orbit would skew the share of sunlight.
            whole_s = ephemeris.duration_s // period_s * period_s
            kept = [(a, min(b, whole_s)) for a, b in spans[index] if a < whole_s]
            found.append(Shadows(satellite.name, whole_s, kept))
    if not found:
        raise InputError("No satellite is in orbit at that time. Give a --start near the epoch.")
    return found
