"""Contact plans from orbits, and the missions that are refused."""

import math
import re

import pytest

from flycube_payload.errors import InputError
from flycube_payload.orbits.passes import ground_passes
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan


def world(satellites, algorithm="quafl", ground_station=False, **orbits):
    return build_world(
        Plan(
            satellites=satellites,
            ground_station=ground_station,
            algorithm={"name": algorithm},
            orbits={"source": "walker", "hours": 2} | orbits,
        )
    )


def windows(contacts):
    spans = []
    for contact in contacts:
        if spans and spans[-1][1] == contact.start_s:
            spans[-1][1] = contact.end_s
        else:
            spans.append([contact.start_s, contact.end_s])
    return spans


def test_a_bench_has_no_world():
    assert build_world(Plan()) is None


def test_a_ring_of_ten_joins_only_neighbours_all_the_time():
    built = world(10, hours=9)
    # 4,247 km gives -126.5 dBm, between the sensitivities of sf8/250 and sf9/250.
    assert built.home_rate == "sf9/250"
    assert built.contacts.planes == (tuple(range(1, 11)),)
    ring = {(n, n + 1, 0, 9 * 3600) for n in range(1, 10)} | {(1, 10, 0, 9 * 3600)}
    assert {contact[:4] for contact in built.contacts.contacts} == ring


def test_the_passes_of_all_stations_are_merged():
    built = world(1, ground_station=True, hours=24)
    expected = []
    for found in ground_passes(built.sky.ephemeris, built.sky.stations, 10):
        if expected and found.rise_s <= expected[-1][1]:
            expected[-1][1] = max(expected[-1][1], found.set_s)
        else:
            expected.append([found.rise_s, found.set_s])
    assert len(expected) > 20
    assert windows(built.contacts.between(0, 1)) == [pytest.approx(s, abs=1) for s in expected]


def test_an_overhead_pass_is_faster_in_the_middle():
    built = world(1, ground_station=True, stations=[[90, 0]], hours=1)
    low, high, last = built.contacts.between(0, 1)
    # 1,695 km gives -118.5 dBm, which sf7/500 misses.
    assert built.home_rate == "sf8/500"
    assert high.bytes_per_s > low.bytes_per_s == last.bytes_per_s
    assert last.end_s - low.start_s == pytest.approx(444, rel=0.04)
    assert not built.shortfalls()


def test_what_does_not_close_is_listed_with_its_shortfall():
    built = world(1, ground_station=True, stations=[[90, 0]], hours=1, home_rate="sf7/500")
    (contact,) = built.contacts.contacts
    rising, setting = built.shortfalls()
    assert (rising.end_s, setting.start_s) == (contact.start_s, contact.end_s)
    # Over the pole the satellite is 21 km higher, so the edge of the pass is at 1,745 km.
    assert rising.shortfall_db == pytest.approx(1.8, abs=0.15)
    assert rising.doppler_hz == pytest.approx(10_200, rel=0.02)


def test_the_paper_profile_closes_any_ring_and_charges_a_constant():
    built = world(10, "autoflsat", planes=2, profile="paper")
    assert built.contacts.arrival_s(1, 5, 7, 10**9) == 7
    assert not list(built.contacts.between(1, 3))
    across = [c for c in built.contacts.contacts if c.a <= 5 < c.b]
    assert {(c.bytes_per_s, c.latency_s) for c in across} == {(math.inf, 120)}


def test_links_can_be_kept_within_planes():
    built = world(20, "quafl", True, planes=2, links="in-plane")
    assert set(built.contacts.peers(1)) - {0} == {2, 10}


def test_five_in_one_ring_are_refused_and_the_advice_works():
    with pytest.raises(InputError, match="ring of 5 at 500 km") as refusal:
        world(5)
    count, count_rate, altitude, altitude_rate = re.search(
        r"(\d+) satellites in each plane would close it, at (\S+)\. "
        r"An altitude of (\S+) km would close it, at (\S+)\.",
        str(refusal.value),
    ).groups()
    assert (count, world(10).home_rate) == ("10", count_rate)
    higher = world(5, altitude_km=float(altitude.replace(",", "")))
    assert higher.home_rate == altitude_rate
    assert windows(higher.contacts.between(1, 2)) == [[0, 7200]]


@pytest.mark.parametrize(
    ("arguments", "orbits", "cause"),
    [
        ((10, "fedsat"), {"links": "none"}, "ground_station = true"),
        ((2, "quafl", True), {"stations": [[80, 0]], "inclination_deg": 0}, "1, 2 to a st"),
        ((20, "autoflsat"), {"planes": 4}, "closed rings.*plane 1.*ring of 5"),
        ((20, "autoflsat"), {"planes": 2, "links": "in-plane"}, 'plane 2. Set orbits.links = "all'),
        ((10,), {"tx_power_dbm": 10}, r"Even sf12/125 falls 10\.\d dB short"),
        ((10,), {"home_rate": "SF7/500"}, r"sf7/500 falls 9\.\d dB short"),
        ((10,), {"relay": False}, "satellites 3, 4, 5, 6, 7, 8, 9 no direct contact"),
        ((10,), {"links": "none"}, "nobody can talk"),
        ((10,), {"planes": 3}, "do not divide"),
        ((2000,), {}, "too much to plan"),
        ((10,), {"source": "bench", "planes": 2}, 'needs orbits.source = "walker"'),
        ((3,), {"source": "plan", "contacts": [[0, 1, 0, 9]]}, "Node 0 needs ground_station"),
        ((3,), {"source": "plan", "contacts": [[2, 3, 0, 9], [1, 2, 10, 19]]}, "satellite 3 to"),
        ((2, "autoflsat"), {"source": "plan", "contacts": [[1, 2, 0, 9]]}, "Set orbits.rings"),
    ],
)
def test_a_mission_that_cannot_work_is_told_why(arguments, orbits, cause):
    with pytest.raises(InputError, match=cause):
        world(*arguments, **orbits)


def test_inline_contacts_are_joined_and_take_the_home_rate():
    rows = [[2, 1, 0, 50], [1, 2, 40, 90], [1, 2, 100, 110]]
    fast, slow = (world(2, source="plan", contacts=rows, home_rate=r) for r in (None, "sf9/250"))
    assert [contact[:4] for contact in fast.contacts.contacts] == [(1, 2, 0, 90), (1, 2, 100, 110)]
    assert (fast.home_rate, slow.home_rate) == ("sf7/500", "sf9/250")
    assert slow.contacts.arrival_s(1, 2, 0, 5000) > 5 * fast.contacts.arrival_s(1, 2, 0, 5000)


def write_elements(path, orbits):
    header = "OBJECT_NAME,NORAD_CAT_ID,EPOCH,MEAN_MOTION,ECCENTRICITY,INCLINATION,RA_OF_ASC_NODE,"
    lines = [f"{header}ARG_OF_PERICENTER,MEAN_ANOMALY,BSTAR"]
    for number, (day, node_deg, anomaly_deg, drag) in enumerate(orbits, 1):
        epoch = f"2025-03-{day:02}T00:00:00"
        lines.append(f"S{number},{number},{epoch},15.2,0.0001,80,{node_deg},0,{anomaly_deg},{drag}")
    path.write_text("\n".join(lines))
    return {"source": "elements", "file": path}


def test_planes_and_ring_order_are_found_from_elements(tmp_path):
    places = [(0, 0), (20, 5), (0, 30), (0, 15), (20, 350)]
    orbits = write_elements(tmp_path / "o.csv", [(30, *place, 0) for place in places])
    built = world(5, **orbits)
    assert built.contacts.planes == ((1, 4, 3), (2, 5))
    assert built.start.isoformat() == "2025-03-30T00:00:00+00:00"
    assert world(2, names=["S4", "S1"], **orbits).names == ("S4", "S1")
    with pytest.raises(InputError, match="Set satellites = 5"):
        world(4, **orbits)


def test_stale_and_decayed_elements_are_named(tmp_path):
    orbits = write_elements(tmp_path / "o.csv", [(30, 0, 0, 0), (1, 0, 9, 0), (20, 0, 18, 0.5)])
    with pytest.raises(InputError, match=r"UTC:\n  S2 .*stale.* 29 days.*\n  S3 .*decayed"):
        world(3, **orbits)
