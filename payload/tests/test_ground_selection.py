"""Selection and deadlines, on contact plans worked out on paper."""

import math

import pytest

from flycube_payload.algorithms.ground import passes, selection
from flycube_payload.algorithms.ground.selection import Timetable, Trip, Way
from flycube_payload.contacts import Contact, ContactPlan

#: Everything moves at 10 B/s, so a model takes 10 s.
SIZE = 100


def plan(starts_s, links=(), planes=()):
    ground = [Contact(0, k, at, at + 50, 10) for k in starts_s for at in starts_s[k]]
    return ContactPlan(ground + [Contact(a, b, 0, 1e4, 10) for a, b in links], planes)


UNEVEN = plan({1: [100, 3000], 2: [200, 900], 3: [300, 400, 1200], 4: [50]})
DOWNLOADS = dict.fromkeys((1, 2, 3, 4), SIZE)


def test_first_contact_takes_the_first_that_can_come_back_at_all():
    timetable = Timetable(UNEVEN, SIZE, training_s=20)
    assert timetable.first_to_contact(DOWNLOADS, 0, 2) == [Trip(1, 100, 3010), Trip(2, 200, 910)]
    assert timetable.first_to_contact(DOWNLOADS, 220, 9) == [Trip(2, 220, 910), Trip(3, 300, 410)]


@pytest.mark.parametrize(
    ("training_s", "trips"),
    [
        (89, [Trip(3, 300, 410), Trip(2, 200, 910)]),
        (91, [Trip(2, 200, 910), Trip(3, 300, 1210)]),
        (1000, [Trip(1, 100, 3010)]),
    ],
)
def test_the_schedule_takes_the_first_that_are_back_after_training(training_s, trips):
    assert Timetable(UNEVEN, SIZE, training_s).first_to_return(DOWNLOADS, 0, 2) == trips


def test_a_long_download_takes_two_passes():
    assert Timetable(UNEVEN, SIZE, 20).first_to_return({3: 600}, 0, 1) == [Trip(3, 300, 1210)]


def test_a_return_through_the_plane_leaves_in_time_for_its_hops():
    starts_s = {1: [100, 3000], 3: [500], 4: [200]}
    contacts = plan(starts_s, [(1, 2), (2, 3), (1, 4)], [(1, 2, 3), (4,)])
    assert Timetable(contacts, SIZE, 20).way_back(1, 110) == Way(3010, 3000)
    # Satellite 4's pass is sooner, but in another plane.
    assert Timetable(contacts, SIZE, 20, through_plane=True).way_back(1, 110) == Way(510, 480)


def test_a_broken_ring_is_not_counted_on_and_the_own_pass_wins_a_tie():
    broken = plan({1: [3000], 3: [500]}, [(1, 2)], [(1, 2, 3)])
    tied = plan({1: [500], 2: [500]}, [(1, 2)], [(1, 2)])
    assert Timetable(broken, SIZE, 20, through_plane=True).way_back(2, 0) == Way(3010, 2990)
    assert Timetable(tied, SIZE, 20, through_plane=True).way_back(2, 0) == Way(510, 500)


def test_a_change_of_rate_or_station_opens_no_new_pass():
    contacts = plan({1: [100, 150, 400]})
    openings_s = [passes.next_opening_s(contacts, 1, at_s) for at_s in (0, 120, 150, 400)]
    assert openings_s == [100, 400, 400, math.inf]


def test_a_deadline_is_the_end_of_the_last_spare_pass():
    timetable = Timetable(UNEVEN, SIZE, 20)
    assert [timetable.deadline_s(3, 0, SIZE, spare) for spare in (0, 1, 2)] == [450, 1250, 1250]


def test_route_searches_do_not_grow_with_the_constellation(monkeypatch):
    satellites = range(1, 501)
    contacts = plan(
        {k: [10 * k, 10 * k + 5000] for k in satellites},
        [(k, k + 1) for k in satellites[:-1]],
        [satellites],
    )
    searches, search = [], selection.earliest_routes
    monkeypatch.setattr(selection, "earliest_routes", lambda *a: searches.append(a) or search(*a))
    timetable = Timetable(contacts, SIZE, 20, through_plane=True)
    assert len(timetable.first_to_return(dict.fromkeys(satellites, SIZE), 0, 3)) == 3
    assert len(searches) <= 3 * selection.SEARCHES_PER_PLACE
