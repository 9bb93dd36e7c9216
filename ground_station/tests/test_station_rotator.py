"""Sky tracks against Skyfield, and the rotator against Hamlib's dummy."""

import asyncio
import re
import socket
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from skyfield.api import EarthSatellite, load, wgs84
from station_kit import orbiting_world

from flycube_ground.station import rotator
from flycube_ground.station.almanac import Almanac
from flycube_ground.station.timetable import Timetable


@pytest.fixture(scope="module")
def world():
    return orbiting_world()


def test_tracks_agree_with_skyfield(world):
    timescale = load.timescale()
    satellite = EarthSatellite.from_satrec(world.sky.ephemeris.satellites[0].satrec, timescale)
    sight = satellite - wgs84.latlon(48.0, 11.0)
    passes = Timetable(Almanac(world), [1]).planned(0, 3)
    assert len(passes) == 3
    for one in passes:
        for utc_s, point in ((one.rise_utc_s, one.track[0]), (one.set_utc_s, one.track[-1])):
            time = timescale.from_datetime(datetime.fromtimestamp(utc_s, UTC))
            elevation, azimuth, _ = sight.at(time).altaz()
            assert point == pytest.approx((azimuth.degrees, elevation.degrees), abs=0.1)
        assert one.max_elevation_deg > one.track[0][1]


@contextmanager
def dummy_rotator(rotctld, port, *options):
    process = subprocess.Popen([rotctld, "-m", "1", "-T", "127.0.0.1", "-t", str(port), *options])
    try:
        yield
    finally:
        process.kill()
        process.wait()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def test_the_rotator_waits_tracks_and_outlives_its_daemon(world, rotctld, monkeypatch):
    monkeypatch.setattr(rotator, "_STEP_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    timetable = Timetable(Almanac(world), [1])
    # The dummy starts at north and turns 6 degrees a second, so take the nearest rise.
    chosen = min(timetable.planned(0, 20), key=lambda one: one.track[0][0])
    now_utc_s, events = [chosen.rise_utc_s - 60], []
    driver = rotator.Rotator(("127.0.0.1", port), timetable, lambda: now_utc_s[0], events.append)

    def pointing(doing, index):
        azimuth, elevation = chosen.track[index]
        said = re.compile(rf"{doing} satellite 1, at azimuth (\d+)°, elevation (\d+)°")
        return lambda: (
            (found := said.fullmatch(driver.state))
            and (tuple(map(int, found.groups())) == pytest.approx((azimuth, elevation), abs=0.6))
        )

    async def operate():
        task = asyncio.create_task(driver.run())
        await until(lambda: "no answer" in driver.state)
        with dummy_rotator(rotctld, port):
            await until(pointing("waiting for", 0))
            now_utc_s[0] = chosen.rise_utc_s + (chosen.set_utc_s - chosen.rise_utc_s) / 10
            await until(pointing("tracking", 4))
        await until(lambda: "no answer" in driver.state)
        with dummy_rotator(rotctld, port, "-C", "max_el=1"):
            await until(lambda: "refuses" in driver.state)
            now_utc_s[0] = chosen.set_utc_s + 1
            await until(lambda: driver.state.startswith("idle, at"))
        task.cancel()

    asyncio.run(operate())
    assert [text.split()[1] for text in events] == ["no", "working", "no", "rotctld", "working"]
