"""The InterSLScheduler: which satellite leads a round, and who passes what to whom.

All is a function of the contact plan and of facts that the nodes share, so they choose alike.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from flycube_payload.compute import Work
from flycube_payload.contacts import ContactPlan
from flycube_payload.routing import Link, Route, earliest_routes
from flycube_payload.settings.autoflsat import AtOnce

#: Of a message that carries no sum and no result.
SHORT_BYTES = 64
#: For each link that a search tries.
_LINK_FLOPS = 50

Item = TypeVar("Item")


@dataclass
class Tree:
    """Each plane is two chains that meet at its gateway, and the gateways hang from the root."""

    root: int
    #: Each node's children, in groups that take turns.
    turns: dict[int, list[list[int]]] = field(default_factory=dict)
    #: How long the plan gives each node to hear from all below it.
    gathering_s: dict[int, float] = field(default_factory=dict)
    #: When a call from the root has reached the last plane.
    window_s: float = 0.0

    def children(self, node_id: int) -> list[int]:
        return [child for turn in self.turns.get(node_id, ()) for child in turn]

    def branch(self, node_id: int) -> set[int]:
        """The node and all below it."""
        return {node_id}.union(*map(self.branch, self.children(node_id)))


@dataclass(frozen=True)
class InterSLScheduler:
    contacts: ContactPlan

    def search_work(self, searches: int) -> Work:
        links = sum(len(plane) for plane in self.contacts.planes) ** 2
        return Work(flops=searches * links * _LINK_FLOPS)

    def succession(
        self, number: int, start_s: float, size: int, absent: frozenset[int]
    ) -> tuple[int, ...]:
        """All satellites, in the order in which they offer to be this round's root.

        The planes lead in turn. In the leading plane, first comes the satellite that can
        soonest exchange `size` bytes with every other plane.
        """
        return _succession(self, number, start_s, size, absent)

    def tree(
        self, root: int, start_s: float, size: int, absent: frozenset[int], at_once: AtOnce = "all"
    ) -> Tree:
        """For messages of `size` bytes. Absent satellites are leaves, so none depends on them."""
        return _tree(self, root, start_s, size, absent, at_once)

    def arrival_s(
        self,
        source: int,
        target: int,
        time_s: float,
        size: int,
        absent: Collection[int] = (),
        broken: Collection[Link] = (),
    ) -> float:
        """As the relay would carry it. Infinite if the plan has no way."""
        avoided = set(absent) - {target}
        routes = earliest_routes(self.contacts, source, [target], time_s, size, avoided, broken)
        return routes[target].arrival_s if routes else math.inf

    def gateway(
        self, routes: Collection[Route], gathering_s: float, size: int
    ) -> tuple[float, Route]:
        """Of the root's routes into a plane, the one that brings the plane's sum back first."""

        def returned_s(route: Route) -> float:
            time_s = route.arrival_s + gathering_s
            for sender, receiver in pairwise(reversed(route.nodes)):
                time_s = self.contacts.arrival_s(sender, receiver, time_s, size)
            return time_s

        back_s, _, route = min((returned_s(route), len(route.nodes), route) for route in routes)
        return back_s, route

    def routes_into(
        self, planes: Sequence[Sequence[int]], root: int, time_s: float, absent: frozenset[int]
    ) -> list[list[Route]]:
        """The routes of a call to each plane's satellites."""
        targets = {member for plane in planes for member in plane} - absent
        routes = earliest_routes(self.contacts, root, targets, time_s, SHORT_BYTES, absent)
        return [[routes[member] for member in plane if member in routes] for plane in planes]


@lru_cache(maxsize=8)
def _succession(
    scheduler: InterSLScheduler, number: int, start_s: float, size: int, absent: frozenset[int]
) -> tuple[int, ...]:
    planes = scheduler.contacts.planes
    lap, first = divmod(number - 1, len(planes))
    leading, *others = _turned(planes, first)

    def cost(root: int) -> tuple[float, int]:
        reached = filter(None, scheduler.routes_into(others, root, start_s, absent))
        trips = [scheduler.gateway(routes, 0, size) for routes in reached]
        last_s = max((back_s for back_s, _ in trips), default=math.inf)
        return last_s, sum(len(route.nodes) for _, route in trips)

    order = sorted(_turned(leading, lap), key=cost) + [n for plane in others for n in plane]
    return tuple(sorted(order, key=absent.__contains__))


@lru_cache(maxsize=16)
def _tree(
    scheduler: InterSLScheduler,
    root: int,
    start_s: float,
    size: int,
    absent: frozenset[int],
    at_once: AtOnce,
) -> Tree:
    planes = scheduler.contacts.planes
    home, *others = _turned(planes, next(n for n, plane in enumerate(planes) if root in plane))
    tree = Tree(root, window_s=start_s)

    def hang_ring(plane: Sequence[int], gateway: int) -> None:
        chains, heads_s = _chains(plane, gateway, absent), []
        for chain in chains:
            below_s = 0.0
            for parent, child in reversed(list(pairwise([gateway, *chain]))):
                tree.turns.setdefault(parent, [[]])[0].append(child)
                tree.gathering_s[child] = below_s
                hop_s = scheduler.arrival_s(child, parent, start_s, size, absent) - start_s
                below_s += hop_s if hop_s < math.inf else 0
            heads_s.append(below_s)
        if at_once == "link":
            tree.turns[gateway] = [chain[:1] for chain in chains]
        tree.gathering_s[gateway] = sum(heads_s) if at_once == "link" else max(heads_s, default=0)
        neighbour = gateway
        for member in _turned(plane, plane.index(gateway)):
            if member in absent:
                tree.turns.setdefault(neighbour, [[]])[0].append(member)
            else:
                neighbour = member

    hang_ring(home, root)
    ring_s = tree.gathering_s[root]
    turns, ends_s = tree.turns.setdefault(root, [[]]), start_s + ring_s
    for plane in others:
        called_s = start_s if at_once == "all" else ends_s
        (routes,) = scheduler.routes_into([plane], root, called_s, absent)
        if not routes:
            # Only a satellite that was absent, or a later plan, can lead into this plane.
            turns[0].extend(plane)
            continue
        back_s, route = scheduler.gateway(routes, ring_s, size)
        hang_ring(plane, route.nodes[-1])
        if at_once == "all":
            turns[0].append(route.nodes[-1])
        else:
            turns.append([route.nodes[-1]])
        tree.window_s = max(tree.window_s, route.arrival_s)
        ends_s = max(ends_s, back_s if back_s < math.inf else route.arrival_s)
    tree.gathering_s[root] = ends_s - start_s
    return tree


def _chains(plane: Sequence[int], gateway: int, absent: frozenset[int]) -> list[list[int]]:
    """The ring each way from the gateway, cut at an absent satellite or else at the far side."""
    ring = _turned(plane, plane.index(gateway))[1:]
    cut = next((at for at, member in enumerate(ring) if member in absent), (len(ring) + 1) // 2)
    halves = ([n for n in half if n not in absent] for half in (ring[:cut], ring[cut:][::-1]))
    return list(filter(None, halves))


def _turned(ring: Sequence[Item], first: int) -> list[Item]:
    first %= len(ring)
    return [*ring[first:], *ring[:first]]
