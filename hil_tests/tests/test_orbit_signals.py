"""Signals in orbit, and whether the emulated link keeps the plan's promises."""

import random

import pytest

from flycube_hil.flight import make_network
from flycube_hil.link_settings import LinkSettings
from flycube_hil.orbit_geometry import geometry_of
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan


def world(satellites, ground_station=False, **orbits):
    settings = {"source": "walker", "hours": 1} | orbits
    return build_world(Plan(satellites=satellites, ground_station=ground_station, orbits=settings))


def test_a_ring_of_ten_hears_only_its_neighbours():
    geometry = geometry_of(world(10))
    assert geometry.path(1, 2, 100) == pytest.approx((-126.5, 4250 / 299_792), rel=0.003)
    assert geometry.path(1, 3, 100) is None


def test_pairs_that_the_plan_leaves_out_still_interfere():
    built = world(20, True, planes=2, links="none", hours=12)
    assert not list(built.contacts.between(1, 2))
    assert geometry_of(built).path(1, 2, 0)


def test_every_planned_contact_has_its_signal():
    built = world(20, True, planes=2)
    geometry = geometry_of(built)
    for a, b, start_s, end_s, *_ in built.contacts.contacts:
        for time_s in (start_s + 1, end_s - 1) if end_s - start_s > 2 else ():
            assert geometry.path(a, b, time_s) == pytest.approx(geometry.path(b, a, time_s))
            assert geometry.path(a, b, time_s).signal_dbm >= -128 + 1


def test_without_a_link_budget_there_is_no_geometry():
    assert geometry_of(world(5, profile="paper")) is None
    assert geometry_of(world(2, source="plan", contacts=[[1, 2, 0, 9]])) is None


@pytest.mark.parametrize(("satellites", "size"), [(10, 15_000), (40, 60_000)])
def test_the_emulated_link_takes_the_planned_time(satellites, size):
    built = world(satellites, home_rate="sf9/250")
    link = LinkSettings(rate=built.home_rate, beacon_s=600)
    with make_network("emulated", [1, 2], link, geometry=geometry_of(built)) as network:
        network.stores[1].post([2], "x", random.Random(0).randbytes(size))
        started_s = network.loop.now_s

        async def arrival_s():
            while network.stores[1].outgoing():
                await network.stores[1].changed()
            return network.loop.now_s - started_s

        planned_s = built.contacts.arrival_s(1, 2, 0, size)
        assert network.loop.run(arrival_s()) == pytest.approx(planned_s, rel=0.05)
