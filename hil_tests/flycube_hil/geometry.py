"""Who can hear whom, how strongly and how late."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from flycube_bus.rates import LADDER, airtime_ms, sensitivity_dbm
from flycube_hil.link_settings import LinkSettings, Window
from flycube_payload.contacts import ContactPlan

_PLANNED_MARGIN_DB = 2.1


class Path(NamedTuple):
    signal_dbm: float
    delay_s: float


class Geometry(Protocol):
    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        """None when nothing of the sender reaches the receiver."""


class Bench:
    """Everything within a metre or so, behind scripted windows and a scripted attenuator."""

    def __init__(self, link: LinkSettings) -> None:
        self._windows = link.windows
        #: Whether all pairs of nodes have the same path.
        self.is_uniform = not link.windows
        self._points = link.signal_dbm
        self._ends = [Path(self._points[end][1], 3e-9) for end in (0, -1)]

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        if self._windows and not any(
            window.joins(sender, receiver, mission_time_s) for window in self._windows
        ):
            return None
        if mission_time_s >= self._points[-1][0]:
            return self._ends[1]
        index = bisect_right(self._points, mission_time_s, key=lambda point: point[0])
        if index == 0:
            return self._ends[0]
        (before_s, before_dbm), (after_s, after_dbm) = self._points[index - 1 : index + 1]
        share = (mission_time_s - before_s) / (after_s - before_s)
        return self._ends[0]._replace(signal_dbm=before_dbm + share * (after_dbm - before_dbm))


class Planned:
    """For a plan that comes without positions: each contact has the signal that its rate needs."""

    def __init__(self, contacts: ContactPlan) -> None:
        self._contacts = contacts

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        contact = self._contacts.next(sender, receiver, mission_time_s)
        if contact is None or mission_time_s < contact.start_s:
            return None
        return _path_for(contact.bytes_per_s)


@lru_cache(maxsize=64)
def _path_for(bytes_per_s: float) -> Path:
    # The slowest rate that keeps the plan's promise, or else the fastest.
    enough = [r for r in range(len(LADDER)) if 255_000 / airtime_ms(255, r) >= bytes_per_s]
    return Path(sensitivity_dbm(*LADDER[max(enough, default=0)]) + _PLANNED_MARGIN_DB, 0.0)


class Failing:
    """Another geometry, less its dead nodes and its outages."""

    def __init__(
        self, geometry: Geometry, dead: Collection[int], outages: Sequence[Window]
    ) -> None:
        self._geometry = geometry
        self._dead = frozenset(dead)
        self._outages = outages

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        if sender in self._dead or receiver in self._dead:
            return None
        if any(outage.joins(sender, receiver, mission_time_s) for outage in self._outages):
            return None
        return self._geometry.path(sender, receiver, mission_time_s)


def scene(
    link: LinkSettings,
    contacts: ContactPlan | None = None,
    orbits: Geometry | None = None,
    dead: Collection[int] = (),
) -> Geometry:
    """Without orbits, signals follow the contacts; without those, the nodes are on a bench."""
    geometry = orbits or (Planned(contacts) if contacts else Bench(link))
    return Failing(geometry, dead, link.outages) if dead or link.outages else geometry
