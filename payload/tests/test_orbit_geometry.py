"""Passes, Doppler and eclipses against Skyfield, Vallado's cases and hand calculation."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from skyfield.api import EarthSatellite, load, wgs84
from skyfield.framelib import itrs

from flycube_payload.errors import InputError
from flycube_payload.orbits.earth import ut1_minus_utc_s
from flycube_payload.orbits.eclipses import eclipses, sun_direction
from flycube_payload.orbits.elements import Satellite, mean_elements
from flycube_payload.orbits.ephemeris import Ephemeris, ephemerides
from flycube_payload.orbits.passes import ground_passes, peak_doppler_hz
from flycube_payload.orbits.stations import PAPER_STATIONS, Station
from flycube_payload.orbits.walker import walker
from flycube_payload.orbits.windows import find_windows

TIMESCALE = load.timescale(builtin=True)
#: UT1 - UTC was -0.65 s, so leaving it out would show.
START = datetime(2015, 6, 1, 3, 20, tzinfo=UTC)
STATIONS = [Station("north", 69.66, 18.94, 100), Station("south", -23.76, 133.88, 3000)]


def orbit(revolutions, inclination, eccentricity=0.0, bstar=0.0, epoch=START):
    satrec = mean_elements(
        epoch,
        revolutions_per_day=revolutions,
        inclination_deg=inclination,
        eccentricity=eccentricity,
        node_deg=40,
        perigee_deg=270,
        anomaly_deg=10,
        bstar=bstar,
    )
    return Satellite("test", satrec)


ORBITS = {
    "low": orbit(15.2, 97.4, 0.001, 1e-4),
    "very low": orbit(16.3, 80),
    "molniya": orbit(2.006, 63.4, 0.72),
    "transfer": orbit(2.28, 27, 0.73),
    "navigation": orbit(2.0056, 55, 0.01),
    "inclined synchronous": orbit(1.0027, 40, 0.07),
}


def at(times_s):
    times = TIMESCALE.utc(*START.timetuple()[:5], np.asarray(times_s, float))
    # Precession and nutation cancel between TEME and the ground, and are most of Skyfield's time.
    times._nutation_angles_radians = (0 * times.tt, 0 * times.tt)
    return times


def sight(satellite, station, times_s):
    site = wgs84.latlon(station.lat, station.lon, station.altitude_m)
    return (EarthSatellite.from_satrec(satellite.satrec, TIMESCALE) - site).at(at(times_s))


def elevation_deg(satellite, station, times_s):
    return sight(satellite, station, times_s).altaz()[0].degrees


def scanned_passes(satellite, station, times_s, mask_deg):
    """Skyfield's find_events can miss passes of eccentric orbits, so this samples densely."""
    above = elevation_deg(satellite, station, times_s) - mask_deg
    steps = np.flatnonzero(np.diff(above > 0))
    edges = times_s[steps] + np.diff(times_s)[steps] * above[steps] / -np.diff(above)[steps]
    edges = np.r_[times_s[:1][above[:1] > 0], edges, times_s[-1:][above[-1:] > 0]]
    return edges.reshape(-1, 2)


@pytest.mark.parametrize("name", ORBITS)
def test_passes_agree_with_skyfield(name):
    satellite, times_s = ORBITS[name], np.arange(0, 86_401, 5.0)
    found = ground_passes(Ephemeris([satellite], START, times_s[-1]), STATIONS, 5)
    assert found
    for index, station in enumerate(STATIONS):
        ours = [one for one in found if one.station == index]
        edges = np.reshape([(one.rise_s, one.set_s) for one in ours], (-1, 2))
        assert edges == pytest.approx(scanned_passes(satellite, station, times_s, 5), abs=0.2)
        for one in ours:
            during = elevation_deg(satellite, station, np.linspace(one.rise_s, one.set_s, 2000))
            assert one.max_elevation_deg == pytest.approx(during.max(), abs=0.02)


@pytest.mark.parametrize("name", ["low", "very low"])
def test_a_pass_that_grazes_the_mask_between_samples_is_found(name):
    satellite, station = ORBITS[name], STATIONS[0]
    ephemeris = Ephemeris([satellite], START, 43_200)
    whole = scanned_passes(satellite, station, np.arange(0, 43_201, 10.0), 0)
    assert len(whole) > 2
    for rise_s, set_s in whole:
        times_s = (rise_s + set_s) / 2 + np.arange(-40, 40, 0.1)
        mask_deg = elevation_deg(satellite, station, times_s).max() - 0.005
        ((expected_rise_s, expected_set_s),) = scanned_passes(satellite, station, times_s, mask_deg)
        assert expected_set_s - expected_rise_s < 30
        passes = ground_passes(ephemeris, [station], mask_deg)
        found = [(one.rise_s, one.set_s) for one in passes if rise_s < one.rise_s < set_s]
        assert found == [pytest.approx((expected_rise_s, expected_set_s), abs=0.5)]


def test_a_pass_is_cut_at_both_ends_of_the_interval():
    satellite, station = ORBITS["low"], STATIONS[0]
    rise_s = scanned_passes(satellite, station, np.arange(0, 43_201, 10.0), 10)[1, 0]
    ephemeris = Ephemeris([satellite], START + timedelta(seconds=rise_s + 5), 20)
    (found,) = ground_passes(ephemeris, [station], 10)
    assert (found.rise_s, found.set_s) == (0, 20)
    last_deg = elevation_deg(satellite, station, [rise_s + 25])[0]
    assert found.max_elevation_deg == pytest.approx(last_deg, abs=0.001)


@pytest.mark.parametrize("centre_s", [7, 95, 150, 293])
def test_windows_and_gaps_shorter_than_a_step_are_found_in_any_step(centre_s):
    def parabolas(rows, times_s):
        return np.where(rows, -1, 1) * (4 - (times_s - centre_s) ** 2)

    found = find_windows(parabolas, 2, np.linspace(0, 300, 6))
    assert found.row.tolist() == [0, 1, 1]
    assert found.start_s == pytest.approx([centre_s - 2, 0, centre_s + 2], abs=0.005)
    assert found.end_s == pytest.approx([centre_s + 2, centre_s - 2, 300], abs=0.005)
    assert found.peak == pytest.approx([4, centre_s**2 - 4, (300 - centre_s) ** 2 - 4], abs=0.001)


def test_states_between_samples_agree_with_skyfield():
    ephemeris = Ephemeris(list(ORBITS.values()), START, 20_000)
    times_s = np.linspace(0, 20_000, 97)
    for index, satellite in enumerate(ORBITS.values()):
        state = EarthSatellite.from_satrec(satellite.satrec, TIMESCALE).at(at(times_s))
        position, velocity = state.frame_xyz_and_velocity(itrs)
        ours_km = ephemeris.positions_km(index, times_s)
        assert ours_km == pytest.approx(position.km.T, abs=2e-6 * position.length().km.max())
        ours_km_s = ephemeris.velocities_km_s(index, times_s)
        assert ours_km_s == pytest.approx(velocity.km_per_s.T, abs=0.005)
        assert [ephemeris.position_km(index, time_s) for time_s in times_s] == pytest.approx(
            ours_km
        )


def test_ut1_follows_the_iers_across_leap_seconds():
    for month in range(27 * 12):
        time = datetime(1999 + month // 12, month % 12 + 1, 2, tzinfo=UTC)
        assert ut1_minus_utc_s(time) == pytest.approx(TIMESCALE.from_datetime(time).dut1, abs=0.08)


@pytest.mark.parametrize("name", ["low", "molniya"])
def test_peak_doppler_agrees_with_skyfields_change_of_range(name):
    ephemeris = Ephemeris([ORBITS[name]], START, 50_000)
    passes = ground_passes(ephemeris, STATIONS, 10)
    expected_hz = []
    for one in passes:
        times_s = np.linspace(one.rise_s, one.set_s, 1000)
        range_km = sight(ORBITS[name], STATIONS[one.station], times_s).distance().km
        expected_hz.append(np.abs(np.gradient(range_km, times_s)).max() / 299_792.458 * 915e6)
    assert expected_hz
    assert peak_doppler_hz(ephemeris, STATIONS, passes, 915e6) == pytest.approx(expected_hz, 0.01)


def test_the_sun_stands_over_the_tropic_at_the_solstice():
    x, y, z = sun_direction(datetime(2024, 6, 20, 12, tzinfo=UTC), np.array(0.0))
    assert math.degrees(math.asin(z)) == pytest.approx(23.44, abs=0.01)
    # The equation of time is -1.7 minutes then, so noon has yet to reach Greenwich.
    assert math.degrees(math.atan2(y, x)) == pytest.approx(1.7 / 4, abs=0.03)


def test_eclipses_at_the_equinox_last_as_the_shadow_cylinder_says():
    equinox = datetime(2024, 3, 20, 3, 6, tzinfo=UTC)
    # The first plane holds the Sun's direction, and the second faces it.
    found = eclipses(Ephemeris(walker("star", 2, 1, 500, 90, 0, equinox), equinox, 5677))
    half_s = 5677 * math.asin(6378 / 6878) / math.tau
    assert found == [pytest.approx((0, 5677 / 2 - half_s, 5677 / 2 + half_s), abs=8)]


@pytest.mark.parametrize(("kind", "spacing_deg"), [("star", 45), ("delta", 90)])
def test_a_walker_pattern_has_its_planes_rings_and_phasing(kind, spacing_deg):
    satellites = walker(kind, 4, 10, 500, 60, 1, START)
    angles = np.degrees([(one.satrec.nodeo, one.satrec.mo) for one in satellites])
    expected = [(spacing_deg * p, 36 * slot + 9 * p) for p in range(4) for slot in range(10)]
    assert angles == pytest.approx(np.array(expected))
    radii_km = np.linalg.norm(Ephemeris(satellites, START, 6000).grid_km, axis=-1)
    assert radii_km.mean() == pytest.approx(6878, abs=3)


def test_a_satellite_that_decays_loses_its_later_passes_and_spoils_no_other():
    falling = orbit(16.3, 80, bstar=0.004)
    together = Ephemeris([falling, ORBITS["low"]], START, 5 * 86_400)
    minutes = next(minute for minute in range(7200) if falling.satrec.sgp4_tsince(minute)[0])
    assert list(together.faults) == [0]
    assert f"{(minutes - 1) / 60:.2f} h after the start" in together.faults[0]
    passes = ground_passes(together, PAPER_STATIONS, 0)
    assert 0 < max(one.set_s for one in passes if one.satellite == 0) < minutes * 60
    alone = ground_passes(Ephemeris([ORBITS["low"]], START, 5 * 86_400), PAPER_STATIONS, 0)
    assert [one[1:] for one in passes if one.satellite == 1] == [one[1:] for one in alone]


def test_a_satellite_that_sgp4_brings_back_after_decay_stays_decayed():
    fallen = orbit(15.9, 51, bstar=0.002, epoch=START - timedelta(days=100))
    assert fallen.satrec.sgp4_tsince(100 * 1440)[0] == 0
    ephemeris = Ephemeris([fallen], START, 86_400)
    assert ephemeris.faults == {0: "decayed by the start, according to SGP4."}
    assert ground_passes(ephemeris, PAPER_STATIONS, 0) == eclipses(ephemeris) == []


def test_long_spans_are_worked_a_satellite_at_a_time_or_refused():
    satellites = walker("star", 20, 10, 500, 90, 0, START)
    assert next(ephemerides(satellites, START, 90 * 86_400)).satellites == (satellites[0],)
    with pytest.raises(InputError, match="satellite-days"):
        Ephemeris(satellites, START, 90 * 86_400)
