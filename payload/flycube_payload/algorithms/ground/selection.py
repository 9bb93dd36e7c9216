"""Who takes part in a round, and when each is back: pure functions of the contact plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from heapq import heapify, heappop, heappush, nsmallest
from typing import NamedTuple

from flycube_payload.algorithms.ground import passes
from flycube_payload.contacts import ContactPlan
from flycube_payload.plan import GROUND_ID
from flycube_payload.routing import earliest_routes

#: FLIntraSL searches the planes of so many candidates for each place, which keeps it linear.
#: Later ones are judged by their own passes.
SEARCHES_PER_PLACE = 4


class Way(NamedTuple):
    """An update's way to the ground. Both times are infinite if the plan has none."""

    arrival_s: float
    leave_s: float


class Trip(NamedTuple):
    satellite: int
    #: When the model starts up to it.
    download_s: float
    #: When its update is on the ground.
    return_s: float


@dataclass(frozen=True)
class Timetable:
    contacts: ContactPlan
    upload_bytes: int
    #: The least time that a satellite trains for.
    training_s: float
    through_plane: bool = False

    def way_back(self, satellite: int, received_s: float) -> Way:
        """By a pass that opens after the training: its own, or under FLIntraSL any in its plane."""
        contacts, size, ready_s = self.contacts, self.upload_bytes, received_s + self.training_s
        reached_s = {satellite: ready_s}
        if self.through_plane:
            plane = contacts.plane_of(satellite)
            routes = earliest_routes(contacts, satellite, plane, ready_s, size, [GROUND_ID])
            reached_s |= {mate: route.arrival_s for mate, route in routes.items()}
        best = Way(math.inf, math.inf)
        for gateway, at_s in reached_s.items():  # Its own pass comes first, and so wins a tie.
            opening_s = passes.next_opening_s(contacts, gateway, at_s)
            if opening_s >= best.arrival_s:
                continue
            arrival_s = contacts.arrival_s(gateway, GROUND_ID, opening_s, size)
            if arrival_s < best.arrival_s:
                best = Way(arrival_s, opening_s - (at_s - ready_s))
        return best

    def first_to_contact(
        self, downloads: Mapping[int, int], now_s: float, count: int
    ) -> list[Trip]:
        """Algorithm 1. `downloads` gives each candidate the bytes that it needs to catch up."""
        queue = [(self._download_s(satellite, now_s), satellite) for satellite in downloads]
        heapify(queue)
        trips: list[Trip] = []
        while queue and len(trips) < count:
            download_s, satellite = heappop(queue)
            received_s = self._received_s(satellite, now_s, downloads[satellite])
            return_s = self.way_back(satellite, received_s).arrival_s
            if return_s < math.inf:
                trips.append(Trip(satellite, download_s, return_s))
        return trips

    def first_to_return(self, downloads: Mapping[int, int], now_s: float, count: int) -> list[Trip]:
        """Algorithms 5 and 6: FLSchedule, and with `through_plane` FLIntraSL."""
        queue = [(self._received_s(k, now_s, size), k) for k, size in downloads.items()]
        heapify(queue)
        trips: list[Trip] = []
        # The `count` earliest returns so far, negated so that the latest is on top.
        best_s: list[float] = []
        judge = self
        for rank in range(len(queue)):
            if rank == SEARCHES_PER_PLACE * count:
                judge = replace(self, through_plane=False)
            received_s, satellite = heappop(queue)
            latest_s = -best_s[0] if len(best_s) == count else math.inf
            if received_s + self.training_s >= latest_s:
                break  # The rest cannot be back sooner.
            return_s = judge.way_back(satellite, received_s).arrival_s
            if return_s < latest_s:
                trips.append(Trip(satellite, self._download_s(satellite, now_s), return_s))
                heappush(best_s, -return_s)
                if len(best_s) > count:
                    heappop(best_s)
        return nsmallest(count, trips, key=lambda trip: trip.return_s)

    def deadline_s(
        self, satellite: int, now_s: float, download_bytes: int, spare_passes: int
    ) -> float:
        """Counts only its own passes, since the plane may fail it."""
        received_s = self._received_s(satellite, now_s, passes.BYTES_MARGIN * download_bytes)
        leave_s = passes.next_opening_s(self.contacts, satellite, received_s + self.training_s)
        return passes.deadline_s(self.contacts, satellite, leave_s, self.upload_bytes, spare_passes)

    def _download_s(self, satellite: int, now_s: float) -> float:
        contact = self.contacts.next(GROUND_ID, satellite, now_s)
        return max(now_s, contact.start_s) if contact else math.inf

    def _received_s(self, satellite: int, now_s: float, size: int) -> float:
        return self.contacts.arrival_s(GROUND_ID, satellite, now_s, size)
