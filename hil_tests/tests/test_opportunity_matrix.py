"""Routes weighed by the links' history, and fixed ones."""

import itertools
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from flycube_hil.flight import Flight, make_network
from flycube_hil.link_settings import LinkSettings
from flycube_payload.contacts import DOWN_FOR_S, Contact, ContactPlan, Schedule
from flycube_payload.opportunities import likeliest_route

spans = st.lists(st.integers(0, 100), unique=True, max_size=6).map(sorted)
TRIANGLE = ContactPlan(Contact(*pair, 0, 1e6, 2200, 0.1) for pair in ((1, 2), (2, 3), (1, 3)))


@settings(derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(dict.fromkeys(itertools.combinations(range(5), 2), spans)),
    st.dictionaries(st.integers(1, 4), st.integers(2, 4)),
)
def test_the_likeliest_route_matches_brute_force(edges, misses):
    plan = ContactPlan(
        Contact(a, b, start, end, 10, 1)
        for (a, b), times in edges.items()
        for start, end in zip(times[::2], times[1::2], strict=False)
    )

    def cost_s(nodes):
        time_s = 0
        for a, b in itertools.pairwise(nodes):
            time_s = math.inf if {a, b} == {1, 2} else plan.arrival_s(a, b, time_s, 40)
        return time_s / ((5 - misses.get(nodes[1], 0)) / 5)

    paths = [(0, *mid, 4) for n in range(4) for mid in itertools.permutations((1, 2, 3), n)]
    if (least_s := min(map(cost_s, paths))) < math.inf:
        unstable = {peer: [False] * count for peer, count in misses.items()}
        route = likeliest_route(plan, unstable, (0, 4), 0, 40, len(paths), (), [(2, 1)])
        assert cost_s(route.nodes) == least_s


def test_two_misses_in_five_make_a_link_unstable_until_it_works_or_they_lapse():
    clock_s = [0.0]
    schedule = Schedule(TRIANGLE, lambda: clock_s[0])
    for peer in (2, 3):
        schedule.missed(1, peer, 1)
        assert peer not in schedule.unstable()
        schedule.missed(1, peer, 2)
    for _ in range(4):
        assert schedule.unstable().keys() == {2, 3}
        schedule.heard(2)
    assert schedule.unstable().keys() == {3}
    clock_s[0] = DOWN_FOR_S
    assert not schedule.unstable()


def arrival_s(paths):
    """From 1 to 2, whose link is out for 500 s."""

    async def program(node):
        node.schedule.paths[node.mission_id] = paths
        if node.id == 1:
            with node.checkpoint() as step:
                step.send([2], "object", bytes(3000))
        if node.id == 2:
            await node.receive("object")
        return node.schedule.now_s()

    link = LinkSettings(outages=[{"start_s": 0, "end_s": 500, "nodes": [1, 2]}])
    with make_network("emulated", [1, 2, 3], link, contacts=TRIANGLE) as network:
        flight = Flight(network, program, contacts=TRIANGLE)
        assert flight.run(1000)
        return flight.results[2]


def test_history_fails_over_before_the_link_counts_as_down_and_fixed_routes_never_do():
    assert arrival_s(3) < 30 < arrival_s(1) < 500 < arrival_s(0)
