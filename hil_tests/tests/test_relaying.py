"""Routes against brute force, and the relay over each kind of link."""

import asyncio
import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_hil.flight import Flight, make_network
from flycube_hil.link_settings import LinkSettings
from flycube_payload.contacts import Contact, ContactPlan
from flycube_payload.routing import alternative_routes, earliest_routes

FIDELITIES = ["emulated", "modelled", "paper"]
DATA = bytes(range(256)) * 12


def test_an_object_resumes_over_contacts():
    plan = ContactPlan([Contact(1, 2, 10, 20, 100, 1), Contact(2, 1, 50, 60, 200, 1)])
    # 1,000 B fit in the first contact, and the second carries the other 500 B in 2.5 s.
    assert [plan.arrival_s(1, 2, 0, size) for size in (500, 1500, 3001)] == [16, 53.5, math.inf]


spans = st.lists(st.integers(0, 100), unique=True, max_size=6).map(sorted)


@given(st.fixed_dictionaries(dict.fromkeys(itertools.combinations(range(5), 2), spans)))
def test_routes_match_brute_force(edges):
    plan = ContactPlan(
        Contact(a, b, start, end, 10, 1)
        for (a, b), times in edges.items()
        for start, end in zip(times[::2], times[1::2], strict=False)
    )

    def arrival_s(nodes):
        time_s = 0
        for a, b in itertools.pairwise(nodes):
            time_s = plan.arrival_s(a, b, time_s, 40)
        return time_s

    paths = [(0, *mid, 4) for n in range(4) for mid in itertools.permutations((1, 2, 3), n)]
    expected = sorted(time_s for time_s in map(arrival_s, paths) if time_s < math.inf)[:4]
    routes = alternative_routes(plan, 0, 4, 0, 40, count=4)
    assert [route.arrival_s for route in routes] == expected
    assert [arrival_s(route.nodes) for route in routes] == expected
    assert len({route.nodes for route in routes}) == len(routes)
    assert list(earliest_routes(plan, 0, [4], 0, 40).values()) == routes[:1]


def always(*pairs):
    return [Contact(a, b, 0, 1e6, 2200, 0.1) for a, b in pairs]


def fly(fidelity, contacts, targets, dead=(), reboots=(), **link):
    """Node 1 sends to the targets. Returns when each had the object, and the bytes on air."""

    async def program(node):
        if node.id == 1 and not node.restore("sent"):
            with node.checkpoint() as step:
                step.send(targets, "object", DATA)
                step.save("sent", True)
        if node.id in targets:
            assert (await node.receive("object", [1])).data == DATA
        return node.schedule.now_s()

    plan = ContactPlan(contacts)
    nodes = sorted({node for contact in contacts for node in contact[:2]})
    with make_network(fidelity, nodes, LinkSettings(**link), contacts=plan, dead=dead) as network:
        flight = Flight(network, program, contacts=plan, dead=dead, reboots=reboots)
        assert flight.run(5000)
        sent = sum(frame.size for frame in network.transmissions)
        return {node: flight.results[node] for node in targets if node not in dead}, sent


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_an_object_waits_at_a_relay_when_that_beats_the_direct_contact(fidelity):
    contacts = [
        Contact(*span, 2200, 0.1) for span in ((1, 2, 10, 30), (2, 3, 200, 230), (1, 3, 900, 999))
    ]
    times_s, _ = fly(fidelity, contacts, [3], reboots=[(2, 100)])
    assert 200 < times_s[3] < 203


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_targets_behind_one_hop_share_a_copy(fidelity):
    _, sent = fly(fidelity, always((1, 2), (2, 3), (3, 4), (4, 5)), [2, 3, 4, 5])
    assert 4 * len(DATA) < sent < 5 * len(DATA)


RING = always(*((node, node % 7 + 1) for node in range(1, 8)))


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_a_broken_ring_is_taken_the_other_way(fidelity):
    assert fly(fidelity, RING, [4])[0][4] < 10
    assert 30 < fly(fidelity, RING, [4], dead=[3])[0][4] < 90
    outage = {"start_s": 0, "end_s": 9999, "nodes": [1, 2]}
    assert 30 < fly(fidelity, RING, [2], outages=[outage])[0][2] < 90


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_a_dead_target_holds_up_no_other(fidelity):
    times_s, sent = fly(fidelity, RING, [2, 3, 4, 5, 6, 7], dead=[3])
    assert max(times_s.values()) < 90
    assert sent < 16 * len(DATA)


def arrival_s(fidelity, contacts, outage, sends, target):
    """A send is (sender, second, targets); the last is awaited. The outage ends at 100 s."""

    async def program(node):
        for number, (sender, at_s, targets) in enumerate(sends):
            if sender == node.id:
                await asyncio.sleep(at_s - node.schedule.now_s())
                with node.checkpoint() as step:
                    step.send(targets, str(number), DATA)
        if node.id == target:
            await node.receive(str(len(sends) - 1))
        return node.schedule.now_s()

    plan = ContactPlan(contacts)
    nodes = sorted({node for contact in contacts for node in contact[:2]})
    link = LinkSettings(outages=[{"start_s": 0, "end_s": 100, "nodes": outage}])
    with make_network(fidelity, nodes, link, contacts=plan) as network:
        flight = Flight(network, program, contacts=plan)
        assert flight.run(3000)
        return flight.results[target]


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_what_has_no_route_during_an_outage_goes_when_it_ends(fidelity):
    line = always((1, 2), (2, 3))
    assert arrival_s(fidelity, line, [1, 2], [(1, 0, [2]), (1, 60, [3])], 3) < 140
    fork = always((1, 2), (2, 3), (3, 4), (2, 5))
    assert arrival_s(fidelity, fork, [2, 3], [(2, 0, [3]), (1, 60, [4, 5])], 4) < 140


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_a_link_that_once_failed_is_not_banned_for_good(fidelity):
    contacts = [*always((1, 2), (1, 3)), Contact(3, 2, 5000, 5100, 2200, 0.1)]
    assert arrival_s(fidelity, contacts, [1, 2], [(1, 0, [2])], 2) < 1000


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_an_object_that_misses_a_short_contact_takes_the_next_route(fidelity):
    spans = ((1, 2, 10, 30), (1, 3, 200, 300), (3, 2, 400, 500))
    contacts = [Contact(*span, 2200, 0.1) for span in spans]
    assert 400 < arrival_s(fidelity, contacts, [1, 2], [(1, 0, [2])], 2) < 405


def test_a_parcel_is_undelivered_until_the_first_hop_has_it_and_can_be_cancelled_till_then():
    async def program(node):
        if node.id == 1:
            with node.checkpoint() as step:
                step.send([3], "kept", DATA)
                step.send([3], "withdrawn", DATA)
            await asyncio.sleep(5)
            with node.checkpoint() as step:
                step.cancel("withdrawn")
            await node.delivered("kept")
            return node.schedule.now_s()
        return await asyncio.sleep(500)

    plan = ContactPlan([Contact(1, 2, 100, 200, 2200), Contact(2, 3, 300, 400, 2200)])
    with make_network("modelled", [1, 2, 3], contacts=plan) as network:
        flight = Flight(network, program, contacts=plan)
        assert flight.run(1000)
        assert 100 < flight.results[1] < 103
        assert network.stores[3].incoming() == [(1, "test/kept")]
