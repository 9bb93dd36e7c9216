"""Passes of satellites over ground stations, and their Doppler shift."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flycube_payload.errors import InputError
from flycube_payload.orbits.earth import Floats, Indices, dot
from flycube_payload.orbits.ephemeris import Ephemeris
from flycube_payload.orbits.stations import Station
from flycube_payload.orbits.windows import find_windows

LIGHT_KM_S = 299_792.458
_DOPPLER_SAMPLES = 33


class Pass(NamedTuple):
    """The satellite and the station are indices."""

    satellite: int
    station: int
    rise_s: float
    set_s: float
    max_elevation_deg: float


def ground_passes(
    ephemeris: Ephemeris, stations: Sequence[Station], min_elevation_deg: float
) -> list[Pass]:
    """In order of rising, cut at the ephemeris's ends. Elevation is geometric: no refraction."""
    if not -90 < min_elevation_deg < 90:
        raise InputError(
            f"The minimum elevation must be between -90 and 90 degrees, not {min_elevation_deg:g}."
        )
    if not stations:
        return []
    sites_km = np.array([station.position_km for station in stations])
    zeniths = np.array([station.zenith for station in stations])
    mask_sine = math.sin(math.radians(min_elevation_deg))

    def above_mask(rows: Indices, times_s: Floats) -> Floats:
        satellite, station = np.divmod(rows, len(stations))
        sight_km = ephemeris.positions_km(satellite, times_s) - sites_km.take(station, axis=0)
        height_km = dot(sight_km, zeniths.take(station, axis=0))
        return height_km / np.sqrt(dot(sight_km, sight_km)) - mask_sine

    def above_mask_on_grid(rows: Indices) -> Floats:
        """The same, multiplied out so that one matrix product serves many stations."""
        satellites, station = np.divmod(rows, len(stations))
        blocks = []
        for satellite in np.unique(satellites):
            track_km, chosen = ephemeris.grid_km[satellite], station[satellites == satellite]
            site_km, zenith = sites_km[chosen], zeniths[chosen]
            height_km = zenith @ track_km.T - dot(zenith, site_km)[:, None]
            range_km2 = dot(track_km, track_km) - 2 * site_km @ track_km.T
            range_km2 += dot(site_km, site_km)[:, None]
            blocks.append(height_km / np.sqrt(range_km2) - mask_sine)
        return np.concatenate(blocks)

    pairs = len(ephemeris.satellites) * len(stations)
    found = find_windows(above_mask, pairs, ephemeris.times_s, above_mask_on_grid)
    peak_deg = np.degrees(np.arcsin(np.minimum(found.peak + mask_sine, 1)))
    columns = (*np.divmod(found.row, len(stations)), found.start_s, found.end_s, peak_deg)
    order = found.start_s.argsort(kind="stable")
    return list(map(Pass, *(column[order].tolist() for column in columns)))


def doppler_hz(offset_km: Floats, velocity_km_s: Floats, frequency_hz: float) -> Floats:
    """The shift heard from a source at this relative position and velocity; + as it approaches."""
    range_rate_km_s = dot(offset_km, velocity_km_s) / np.sqrt(dot(offset_km, offset_km))
    return -frequency_hz / LIGHT_KM_S * range_rate_km_s


def peak_doppler_hz(
    ephemeris: Ephemeris, stations: Sequence[Station], passes: Sequence[Pass], frequency_hz: float
) -> Floats:
    """The largest shift of each pass, either way. Only on high orbits is that not at an end."""
    satellite, station, rise_s, set_s, _ = np.array(passes).reshape(-1, len(Pass._fields)).T
    sites_km = np.array([site.position_km for site in stations])[station.astype(np.intp)]
    peak_hz = np.zeros(len(passes))
    for times_s in np.linspace(rise_s, set_s, _DOPPLER_SAMPLES):
        sight_km = ephemeris.positions_km(satellite, times_s) - sites_km
        shift_hz = doppler_hz(sight_km, ephemeris.velocities_km_s(satellite, times_s), frequency_hz)
        peak_hz = np.fmax(peak_hz, np.abs(shift_hz))
    return peak_hz
