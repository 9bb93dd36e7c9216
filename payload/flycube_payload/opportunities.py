"""FedRings' communication opportunity matrix: the plan's windows and rates, and links' history.

A node knows the history of its own links alone, and takes the others to be as planned.
"""

import math
from collections.abc import Collection, Mapping
from functools import lru_cache

from flycube_payload.contacts import Contact, ContactPlan
from flycube_payload.link_history import History, success_ratio
from flycube_payload.routing import Link, Route, alternative_routes, earliest_routes


def likeliest_route(
    plan: ContactPlan,
    unstable: Mapping[int, History],
    ends: Link,
    time_s: float,
    size: int,
    count: int,
    avoid_nodes: Collection[int] = (),
    avoid_links: Collection[Link] = (),
) -> Route:
    """Of the `count` earliest routes, the one whose delay over its success ratio is least."""

    def cost_s(route: Route) -> float:
        ratio = success_ratio(unstable.get(route.nodes[1], ()))
        return (route.arrival_s - time_s) / ratio if ratio else math.inf

    routes = alternative_routes(plan, *ends, time_s, size, count, avoid_nodes, avoid_links)
    return min(routes, key=cost_s)


def fixed_routes(plan: ContactPlan, source: int, targets: Collection[int]) -> dict[int, Route]:
    """Without the matrix: the same way at all times, over the links that are open the most."""
    return earliest_routes(_timeless(plan), source, targets, 0.0, 0)


@lru_cache(maxsize=1)
def _timeless(plan: ContactPlan) -> ContactPlan:
    links = []
    for a, b in sorted({(min(c.a, c.b), max(c.a, c.b)) for c in plan.contacts}):
        if open_s := sum(contact.end_s - contact.start_s for contact in plan.between(a, b)):
            links.append(Contact(a, b, 0.0, math.inf, math.inf, plan.end_s / open_s))
    return ContactPlan(links)
