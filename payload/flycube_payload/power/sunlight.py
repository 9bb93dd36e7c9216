"""What a satellite's panels give at each moment of mission time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import count

from flycube_payload.orbits.eclipses import eclipses
from flycube_payload.orbits.elements import DAY_S
from flycube_payload.orbits.ephemeris import Ephemeris
from flycube_payload.orbits.world import World
from flycube_payload.settings.power import PowerSettings

#: Each is (when it ends, the watts until then).
Stretches = list[tuple[float, float]]


@dataclass(frozen=True)
class Sunlight:
    """Time is cut into pages of `page_s`, which are worked out when they are first needed."""

    period_s: float
    page_s: float
    page: Callable[[int], Stretches]

    def stretches(self, start_s: float, end_s: float) -> Iterator[tuple[float, float]]:
        for number in count(int(start_s // self.page_s)):
            for until_s, sun_w in self.page(number):
                until_s += number * self.page_s
                if until_s >= end_s:
                    yield end_s, sun_w
                    return
                if until_s > start_s:
                    yield until_s, sun_w


def sunlight_of(satellite: int, settings: PowerSettings, world: World | None) -> Sunlight:
    generation_w = settings.generation_w
    assert generation_w, "an unlimited supply has no sunlight"
    if world is None or world.sky is None:
        period_s, lit = settings.period_s, 1 - settings.eclipse_fraction
        orbit = [(lit * period_s, generation_w / lit), (period_s, 0.0)]
        return Sunlight(period_s, period_s, lambda _: orbit)

    elements = world.sky.ephemeris.satellites[satellite - 1]
    period_s = 60 * math.tau / elements.satrec.no_kozai

    @lru_cache(maxsize=4)
    def day(number: int) -> Stretches:
        # The dark fraction is that of whole orbits.
        span_s = math.ceil(DAY_S / period_s) * period_s
        dark = eclipses(Ephemeris([elements], world.start + timedelta(days=number), span_s))
        sun_w = generation_w / (1 - sum(one.end_s - one.start_s for one in dark) / span_s)
        edges = [edge for one in dark for edge in ((one.start_s, sun_w), (one.end_s, 0.0))]
        edges.append((math.inf, sun_w))
        today = [edge for edge in edges if edge[0] < DAY_S]
        return [*today, (DAY_S, edges[len(today)][1])]

    return Sunlight(period_s, DAY_S, day)
