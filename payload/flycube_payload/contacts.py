"""Who can reach whom and when, in seconds of mission time. Every node holds the same plan."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from flycube_payload.link_history import History, extended, is_stable

GROUND_ID = 0
#: A peer that has ignored calls for this long in a planned contact is taken to be down,
DOWN_AFTER_S = 30.0
DOWN_AFTER_MISSES = 4
#: and is routed around for this long.
DOWN_FOR_S = 900.0


class Contact(NamedTuple):
    """A span in which two nodes hear each other. All stations together are node 0."""

    a: int
    b: int
    start_s: float
    end_s: float
    #: Of an object's own bytes. Infinite under the `paper` link profile.
    bytes_per_s: float
    #: What any object takes besides: opening, acknowledgement and the time of flight.
    latency_s: float = 0.0


#: A pair's contacts in order, and their ends side by side in memory, which is quick to search.
_Link = tuple[list[Contact], "array[float]"]
_NO_LINK: _Link = ([], array("d"))


class ContactPlan:
    def __init__(self, contacts: Iterable[Contact], planes: Sequence[Sequence[int]] = ()) -> None:
        """A pair's contacts must not overlap. Each of `planes` is in ring order."""
        self.contacts = sorted(contacts, key=lambda contact: contact.start_s)
        self.planes = tuple(tuple(plane) for plane in planes)
        self._planes_by_node = {node: plane for plane in self.planes for node in plane}
        #: Nothing arrives after this.
        self.end_s = max((c.end_s + c.latency_s for c in self.contacts), default=0.0)
        self._links: dict[tuple[int, int], _Link] = {}
        self._peers: dict[int, list[int]] = {}
        for contact in self.contacts:
            a, b = pair = contact[:2]
            if pair not in self._links:
                self._links[a, b] = self._links[b, a] = ([], array("d"))
                self._peers.setdefault(a, []).append(b)
                self._peers.setdefault(b, []).append(a)
            shared, ends_s = self._links[pair]
            shared.append(contact)
            ends_s.append(contact.end_s)
        self._openings_s: dict[tuple[int, int, float], array[float]] = {}

    def plane_of(self, satellite: int) -> tuple[int, ...]:
        return self._planes_by_node.get(satellite, (satellite,))

    def peers(self, node_id: int) -> Iterable[int]:
        return self._peers.get(node_id, ())

    def peers_towards(self, node_id: int, targets: Iterable[int]) -> Iterable[int]:
        """The peers that a route to a target may need. Only the ground has any that it cannot."""
        if node_id != GROUND_ID:
            return self._peers.get(node_id, ())
        islands = self._islands
        return set().union(*{islands[target] for target in targets if target in islands})

    @cached_property
    def _islands(self) -> dict[int, frozenset[int]]:
        """For each satellite, the ground's peers that are joined to it by links in space."""
        islands: dict[int, frozenset[int]] = {}
        for first in self.peers(GROUND_ID):
            if first not in islands:
                members, frontier = {first}, [first]
                while frontier:
                    found = set(self.peers(frontier.pop())) - members - {GROUND_ID}
                    members |= found
                    frontier += found
                gateways = frozenset(m for m in members if (GROUND_ID, m) in self._links)
                islands |= dict.fromkeys(members, gateways)
        return islands

    def next_opening_s(self, a: int, b: int, after_s: float, seam_s: float) -> float:
        """When a pass next opens. Contacts that are at most `seam_s` apart are one pass."""
        if (openings_s := self._openings_s.get((a, b, seam_s))) is None:
            contacts, ends_s = self._links.get((a, b), _NO_LINK)
            after_gaps = (
                contact.start_s
                for contact, end_s in zip(contacts, [-math.inf, *ends_s], strict=False)
                if contact.start_s > end_s + seam_s
            )
            openings_s = self._openings_s[a, b, seam_s] = array("d", after_gaps)
        index = bisect_right(openings_s, after_s)
        return openings_s[index] if index < len(openings_s) else math.inf

    def between(self, a: int, b: int, after_s: float = -math.inf) -> Iterable[Contact]:
        """The pair's contacts that have not ended by then, in order."""
        contacts, ends_s = self._links.get((a, b), _NO_LINK)
        first = bisect_right(ends_s, after_s)
        return map(contacts.__getitem__, range(first, len(contacts)))

    def next(self, a: int, b: int, time_s: float) -> Contact | None:
        """The contact that is open then, or else the next to open."""
        contacts, ends_s = self._links.get((a, b), _NO_LINK)
        index = bisect_right(ends_s, time_s)
        return contacts[index] if index < len(contacts) else None

    def is_open(self, a: int, b: int, time_s: float) -> bool:
        contact = self.next(a, b, time_s)
        return contact is not None and contact.start_s <= time_s

    def pass_end_s(self, a: int, b: int, time_s: float) -> float:
        """The end of the open or next pass, which is a run of contacts at different rates."""
        end_s = math.inf
        for contact in self.between(a, b, time_s):
            if contact.start_s > end_s:
                break
            end_s = contact.end_s
        return end_s

    def arrival_s(self, a: int, b: int, time_s: float, size: int) -> float:
        """When an object that is ready at `time_s` would be across, resuming over contacts."""
        left, (contacts, ends_s) = float(size), self._links.get((a, b), _NO_LINK)
        index = bisect_right(ends_s, time_s)
        while index < len(contacts):  # Routing's inner loop, so without `between`.
            _, _, start_s, closing_s, bytes_per_s, latency_s = contacts[index]
            if start_s < time_s:
                start_s = time_s
            end_s = start_s + left / bytes_per_s
            if end_s <= closing_s:
                return end_s + latency_s
            left -= (closing_s - start_s) * bytes_per_s
            index += 1
        return math.inf


@dataclass
class Schedule:
    """One node's view: the plan, the mission's clock, and the peers that have let it down."""

    contacts: ContactPlan
    now_s: Callable[[], float]
    #: Since when each peer has been silent, and the end of that pass.
    _silences_s: dict[int, tuple[float, float]] = field(default_factory=dict)
    _down_until_s: dict[int, float] = field(default_factory=dict)
    #: For peers that have missed a call: the last calls, and when the last miss is forgotten.
    _histories: dict[int, tuple[History, float]] = field(default_factory=dict)
    #: By mission: how many routes the relay weighs against the history. Zero fixes the routes.
    paths: dict[str, int] = field(default_factory=dict)

    def unstable(self) -> dict[int, History]:
        """A link that is avoided cannot redeem itself, so its history lapses."""
        now_s, records = self.now_s(), self._histories.items()
        return {peer: h for peer, (h, until_s) in records if now_s < until_s and not is_stable(h)}

    def down_until_s(self) -> dict[int, float]:
        if not self._down_until_s:
            return {}
        now_s = self.now_s()
        return {peer: until_s for peer, until_s in self._down_until_s.items() if now_s < until_s}

    def down(self) -> set[int]:
        return set(self.down_until_s())

    def heard(self, peer: int) -> bool:
        """True if the peer had counted as down."""
        self._silences_s.pop(peer, None)
        if record := self._histories.get(peer):
            self._histories[peer] = (extended(record[0], True), record[1])
        return self._down_until_s.pop(peer, None) is not None

    def missed(self, node_id: int, peer: int, misses: int) -> bool:
        """The link has called in vain. True if the relay should think again about this peer."""
        now_s = self.now_s()
        if not self.contacts.is_open(node_id, peer, now_s):
            return False
        history, until_s = self._histories.get(peer, ((), now_s))
        history = extended(history if now_s < until_s else (), False)
        self._histories[peer] = (history, now_s + DOWN_FOR_S)
        since_s, pass_end_s = self._silences_s.get(peer, (now_s, -math.inf))
        if now_s >= pass_end_s:
            since_s = now_s
            self._silences_s[peer] = (now_s, self.contacts.pass_end_s(node_id, peer, now_s))
        if misses < DOWN_AFTER_MISSES or now_s - since_s < DOWN_AFTER_S:
            return bool(self.paths) and not is_stable(history)
        self._down_until_s[peer] = now_s + DOWN_FOR_S
        return True
