"""Computed orbits give passes for as long as the station runs. A listed plan ends."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from station_kit import listed_world, orbiting_world

from flycube_ground.station.almanac import Almanac
from flycube_ground.station.timetable import Timetable
from flycube_payload.contacts import ContactPlan
from flycube_payload.errors import InputError
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan

DAY_S = 86_400
START = datetime(2027, 1, 1, tzinfo=UTC)
ISS_TLE = """ISS
1 25544U 98067A   08264.51782528 -.00002182  00000-0 -11606-4 0  2927
2 25544  51.6416 247.4627 0006703 130.5360 325.0288 15.72125391563537
"""


def test_weeks_of_passes_match_one_long_plan_and_old_days_are_dropped():
    whole = orbiting_world(hours=21 * 24)
    almanac = Almanac(orbiting_world(home_rate=whole.home_rate))
    timetable, start_utc_s = Timetable(almanac, [1]), almanac.start_utc_s
    now_s = 0.0
    while now_s < 20 * DAY_S:
        found = timetable.next_of(1, start_utc_s + now_s)
        expected_s = (
            whole.contacts.next(0, 1, now_s).start_s,
            whole.contacts.pass_end_s(0, 1, now_s),
        )
        assert (found.rise_utc_s - start_utc_s, found.set_utc_s - start_utc_s) == pytest.approx(
            expected_s, abs=0.01
        )
        now_s = expected_s[1] + 1
    assert almanac.contacts_at(start_utc_s + now_s).next(0, 1, DAY_S).start_s > 18 * DAY_S
    for planned in timetable.planned(start_utc_s + now_s, 3):
        assert planned.max_elevation_deg >= whole.settings.min_elevation_deg


def test_a_pass_over_the_turn_of_a_day_is_one_pass():
    # A station at the pole sees every orbit.
    almanac = Almanac(orbiting_world(stations=[(90.0, 0.0)]))
    timetable = Timetable(almanac, [1])
    turns_utc_s = [almanac.start_utc_s + day * DAY_S for day in range(1, 30)]
    turn_utc_s = next(s for s in turns_utc_s if timetable.next_of(1, s).rise_utc_s < s)
    (before,), (after,) = (timetable.planned(turn_utc_s + step_s, 1) for step_s in (-1, 1))
    assert before == after
    assert len(set(after.track)) == len(after.track)


def test_a_node_that_has_run_for_weeks_agrees_with_one_just_started():
    world = orbiting_world(start=START)
    utc_s = START.timestamp()
    veteran = Almanac(world).schedule(lambda: utc_s)
    held = veteran.contacts
    turns = list(held.contacts)
    utc_s += 40 * DAY_S
    Almanac(world).refuse_if_over(utc_s)
    assert held.next(0, 1, veteran.now_s())
    fresh = Almanac(world).contacts_at(utc_s)
    assert list(held.between(0, 1)) == list(fresh.between(0, 1))
    assert held.contacts == fresh.contacts == turns


def test_old_elements_still_give_passes_with_a_warning(tmp_path):
    (tmp_path / "iss.tle").write_text(ISS_TLE)
    orbits = {"source": "elements", "file": tmp_path / "iss.tle", "stations": [(48.0, 11.0)]}
    algorithm = {"name": "fedavg", "rounds": 1}
    plan = Plan(satellites=1, ground_station=True, algorithm=algorithm, orbits=orbits)
    almanac = Almanac(build_world(plan))
    later_utc_s = almanac.start_utc_s + 100 * DAY_S
    assert not almanac.doubt(almanac.start_utc_s)
    assert Timetable(almanac, [1]).next_of(1, later_utc_s).set_utc_s > later_utc_s
    assert "ISS are too old" in almanac.doubt(later_utc_s)


@pytest.mark.parametrize("build", [lambda: listed_world((5, 100)), orbiting_world])
def test_a_listed_or_undated_plan_that_is_over_is_refused(build):
    almanac = Almanac(build())
    almanac.refuse_if_over(almanac.start_utc_s)
    with pytest.raises(InputError, match="is over"):
        almanac.refuse_if_over(almanac.start_utc_s + 2 * DAY_S)


def test_a_worker_computes_each_new_day_and_finds_the_same_passes(monkeypatch):
    world, threads, fly = orbiting_world(start=START), set(), Almanac._fly

    def watched(almanac, start_s):
        threads.add(threading.current_thread())
        return fly(almanac, start_s)

    with ThreadPoolExecutor(1) as worker:
        almanac = Almanac(world, worker)
        almanac.contacts_at(START.timestamp())
        monkeypatch.setattr(Almanac, "_fly", watched)
        for day in range(1, 5):
            plan = almanac.contacts_at(utc_s := START.timestamp() + day * DAY_S)
    assert threads and threading.current_thread() not in threads
    assert list(plan.between(0, 1)) == list(Almanac(world).contacts_at(utc_s).between(0, 1))


def test_a_satellite_with_no_pass_in_the_first_plan_is_still_searched_for(monkeypatch):
    world, fly = orbiting_world(start=START), Almanac._fly
    world = replace(world, contacts=ContactPlan([], world.contacts.planes))

    def unseen_for_days(almanac, start_s):
        day = fly(almanac, start_s)
        return day if start_s >= 5 * DAY_S else day._replace(contacts=[])

    monkeypatch.setattr(Almanac, "_fly", unseen_for_days)
    assert Almanac(world).contacts_at(START.timestamp()).next(0, 1, 0).start_s // DAY_S == 5
