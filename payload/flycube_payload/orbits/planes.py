"""Which pairs of nodes a mission's planes and settings let talk."""

from collections.abc import Sequence

from flycube_payload.plan import GROUND_ID
from flycube_payload.settings.orbits import OrbitSettings

Pair = tuple[int, int]


class Planes:
    def __init__(self, rings: Sequence[Sequence[int]]) -> None:
        self.rings = rings
        self._ring_of = {node: index for index, ring in enumerate(rings) for node in ring}
        #: The lower id first, as in every pair here.
        self.neighbours: list[Pair] = sorted(
            {
                (min(a, b), max(a, b))
                for ring in rings
                for a, b in zip(ring, [*ring[1:], ring[0]], strict=True)
                if a != b
            }
        )

    def share_one(self, a: int, b: int) -> bool:
        return a in self._ring_of and self._ring_of[a] == self._ring_of.get(b)

    def may_talk(self, a: int, b: int, orbits: OrbitSettings) -> bool:
        if GROUND_ID in (a, b) or orbits.links == "all":
            return True
        return orbits.links == "in-plane" and self.share_one(a, b)
