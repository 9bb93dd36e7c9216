"""Signals between emulated nodes, on whichever day of their orbits it is."""

from flycube_ground.station.almanac import Almanac, Day
from flycube_hil.geometry import Path
from flycube_hil.orbit_geometry import Orbiting
from flycube_payload.orbits.budget import LinkBudget


class RollingGeometry:
    def __init__(self, almanac: Almanac) -> None:
        self._almanac = almanac
        self._budget = LinkBudget(almanac.world.settings)
        self._turn_to(almanac.day_at(0.0))

    def _turn_to(self, day: Day) -> None:
        self._start_s, self._orbiting = day.start_s, Orbiting(day.sky, self._budget)

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        day = self._almanac.day_at(mission_time_s)
        if day.start_s != self._start_s:
            self._turn_to(day)
        return self._orbiting.path(sender, receiver, mission_time_s - day.start_s)
