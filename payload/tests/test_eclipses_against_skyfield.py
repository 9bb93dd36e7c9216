"""Eclipse times against Skyfield's `is_sunlit`, which uses JPL's DE421."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import numpy as np
import pytest
from skyfield.api import EarthSatellite, load, load_file

from flycube_payload.orbits.eclipses import eclipses
from flycube_payload.orbits.elements import DAY_S
from flycube_payload.orbits.ephemeris import Ephemeris
from flycube_payload.orbits.orbit_files import read_orbits
from flycube_payload.orbits.walker import walker

LIMIT_S = 10
DURATION_S = 4 * 3600
START = datetime(2024, 6, 1, tzinfo=UTC)
TIMESCALE = load.timescale(builtin=True)


@pytest.fixture(scope="module")
def planets():
    # Not get_skyfield_data_path(), which warns by today's date of a file that is not used here.
    with closing(load_file(str(files("skyfield_data") / "data/de421.bsp"))) as kernel:
        yield kernel


def assert_agreement(satellites, start, planets):
    """Every edge is within the limit, and no eclipse longer than a minute is missed."""
    ephemeris = Ephemeris(satellites, start, DURATION_S)
    found = eclipses(ephemeris)
    assert found and not ephemeris.faults
    for index, satellite in enumerate(satellites):
        edges_s = np.array([eclipse[1:] for eclipse in found if eclipse.satellite == index]).ravel()
        grid_s = np.arange(1, DURATION_S, 60)
        grid_s = grid_s[(np.abs(grid_s[:, None] - edges_s) > LIMIT_S).all(axis=1)]
        times_s = np.r_[grid_s, edges_s - LIMIT_S, edges_s + LIMIT_S]
        times_s = times_s[(times_s > 0) & (times_s < DURATION_S)]
        peer = EarthSatellite.from_satrec(satellite.satrec, TIMESCALE)
        sunlit = peer.at(TIMESCALE.from_datetime(start) + times_s / DAY_S).is_sunlit(planets)
        assert (sunlit == (np.searchsorted(edges_s, times_s) % 2 == 0)).all(), satellite.name


def test_a_walker_constellation(planets):
    assert_agreement(walker("star", 8, 2, 500, 90, 1, START), START, planets)


@pytest.mark.parametrize(
    "name",
    [
        *("tle/stations.tle", "tle/cubesat_2020.txt", "tle/spot-5.tle", "tle/alpha5_3le.txt"),
        *("omm/stations.json", "omm/stations.csv", "omm/nusat8_celestrak.kvn"),
    ],
)
def test_real_elements(shared_data, planets, name):
    satellites = read_orbits(shared_data / "orbits" / name, START)[:12]
    newest = START - timedelta(days=min(satellite.age_days(START) for satellite in satellites))
    assert_agreement(satellites, newest, planets)
