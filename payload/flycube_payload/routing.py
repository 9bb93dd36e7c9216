"""Paths of earliest arrival through a contact plan. An object may wait at any node."""

import math
from collections.abc import Collection
from heapq import heappop, heappush
from typing import NamedTuple

from flycube_payload.contacts import ContactPlan

Link = tuple[int, int]
_UNREACHED = (math.inf, 0)


class Route(NamedTuple):
    arrival_s: float
    #: From the source to the destination.
    nodes: tuple[int, ...]


def earliest_routes(
    plan: ContactPlan,
    source: int,
    targets: Collection[int],
    time_s: float,
    size: int,
    avoid_nodes: Collection[int] = (),
    avoid_links: Collection[Link] = (),
) -> dict[int, Route]:
    """Dijkstra's search. Targets that the plan never reaches are left out.

    A link is avoided both ways. Of equally early routes, the one with fewer hops wins.
    """
    best: dict[int, tuple[float, int]] = {source: (time_s, 0)}
    frontier: list[tuple[float, int, tuple[int, ...]]] = [(time_s, 0, (source,))]
    routes: dict[int, Route] = {}
    while frontier and len(routes) < len(targets):
        arrival_s, hops, nodes = heappop(frontier)
        node = nodes[-1]
        if (arrival_s, hops) > best[node]:
            continue
        if node in targets:
            routes[node] = Route(arrival_s, nodes)
            if len(routes) == len(targets):
                break
        for peer in plan.peers_towards(node, targets):
            known = best.get(peer, _UNREACHED)
            if known <= (arrival_s, hops + 1) or peer in avoid_nodes:
                continue
            if avoid_links and ((node, peer) in avoid_links or (peer, node) in avoid_links):
                continue
            reached = (plan.arrival_s(node, peer, arrival_s, size), hops + 1)
            if reached < known:
                best[peer] = reached
                heappush(frontier, (*reached, (*nodes, peer)))
    return routes


def alternative_routes(
    plan: ContactPlan,
    source: int,
    target: int,
    time_s: float,
    size: int,
    count: int,
    avoid_nodes: Collection[int] = (),
    avoid_links: Collection[Link] = (),
) -> list[Route]:
    """The `count` earliest routes without loops (Yen's method), the best first.

    NetworkX's Yen adds up fixed weights and searches from both ends. Here a hop's cost depends on
    when it starts, which a search from the target cannot know.
    """
    first = earliest_routes(plan, source, [target], time_s, size, avoid_nodes, avoid_links)
    accepted = list(first.values())
    candidates: set[Route] = set()
    while 0 < len(accepted) < count:
        nodes, spur_s = accepted[-1].nodes, time_s
        for index, spur in enumerate(nodes[:-1]):
            root = nodes[:index]
            used = {
                (spur, r.nodes[index + 1])
                for r in accepted
                if r.nodes[: index + 1] == (*root, spur)
            }
            avoided = {*root, *avoid_nodes}, {*used, *avoid_links}
            for rest in earliest_routes(plan, spur, [target], spur_s, size, *avoided).values():
                candidates.add(Route(rest.arrival_s, root + rest.nodes))
            spur_s = plan.arrival_s(spur, nodes[index + 1], spur_s, size)
        if not candidates:
            break
        accepted.append(min(candidates))
        candidates.remove(accepted[-1])
    return accepted
