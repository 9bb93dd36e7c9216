"""When each satellite passes, and where in the sky it is."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from flycube_ground import views
from flycube_payload.orbits.passes import doppler_hz
from flycube_payload.orbits.world import World

#: In a contact plan, all stations together.
_GROUND = 0
_TRACK_POINTS = 41


class Pass(NamedTuple):
    rise_utc_s: float
    set_utc_s: float
    node_id: int


class Look(NamedTuple):
    azimuth_deg: float
    elevation_deg: float
    #: Positive as the satellite approaches.
    doppler_hz: float


class Timetable:
    def __init__(self, world: World | None, satellite_ids: Sequence[int]) -> None:
        self._world = world
        self._satellite_ids = satellite_ids
        self._start_utc_s = world.start.timestamp() if world else 0.0
        self._sky = world.sky if world and world.sky and world.sky.stations else None
        self._planned: dict[Pass, views.PlannedPass] = {}
        self._passes = {node_id: self._join_contacts(node_id) for node_id in satellite_ids}

    @property
    def has_sky(self) -> bool:
        return self._sky is not None

    def _join_contacts(self, node_id: int) -> list[Pass]:
        """A pass is a run of contacts at different rates. On a bench it never ends."""
        if self._world is None:
            return [Pass(-math.inf, math.inf, node_id)]
        passes: list[Pass] = []
        for contact in self._world.contacts.between(_GROUND, node_id):
            rise_utc_s = self._start_utc_s + contact.start_s
            if passes and rise_utc_s <= passes[-1].set_utc_s:
                rise_utc_s = passes.pop().rise_utc_s
            passes.append(Pass(rise_utc_s, self._start_utc_s + contact.end_s, node_id))
        return passes

    def _after(self, node_id: int, utc_s: float) -> Iterator[Pass]:
        passes = self._passes[node_id]
        return islice(passes, bisect_right(passes, utc_s, key=lambda p: p.set_utc_s), None)

    def next_of(self, node_id: int, utc_s: float) -> Pass | None:
        """The pass that is under way, or else the next."""
        return next(self._after(node_id, utc_s), None)

    def upcoming(self, utc_s: float) -> Iterator[Pass]:
        """Every satellite's passes that have not ended, in order of rising."""
        return heapq.merge(*(self._after(node_id, utc_s) for node_id in self._satellite_ids))

    def planned(self, utc_s: float, count: int) -> list[views.PlannedPass]:
        if self._world is None:
            return []
        # Pages ask again and again, so the last answer's tracks are kept.
        self._planned = {
            one: self._planned.get(one) or self._view(one)
            for one in islice(self.upcoming(utc_s), count)
        }
        return list(self._planned.values())

    def _view(self, one: Pass) -> views.PlannedPass:
        times_utc_s = np.linspace(one.rise_utc_s, one.set_utc_s, _TRACK_POINTS).tolist()
        looks = self.looks(one.node_id, times_utc_s) if self._sky else []
        return views.PlannedPass(
            **one._asdict(),
            max_elevation_deg=max((look.elevation_deg for look in looks), default=None),
            track=[(round(look.azimuth_deg, 2), round(look.elevation_deg, 2)) for look in looks],
        )

    def looks(self, node_id: int, times_utc_s: Sequence[float]) -> list[Look]:
        """At each time, from the site that sees the satellite highest."""
        assert self._world and self._sky, "a listed plan has no orbits"
        ephemeris, sites = self._sky.ephemeris, self._sky.stations
        carrier_hz = self._world.settings.frequency_mhz * 1e6
        times_s = np.array(times_utc_s) - self._start_utc_s
        sites_km = np.array([site.position_km for site in sites])
        zeniths = np.array([site.zenith for site in sites])
        # By time, site and axis.
        sights = ephemeris.positions_km(node_id - 1, times_s)[:, None] - sites_km
        sights /= np.linalg.norm(sights, axis=2, keepdims=True)
        best = (sights * zeniths).sum(axis=2).argmax(axis=1)
        sight, zenith = sights[np.arange(len(best)), best], zeniths[best]
        longitude_rad = np.radians([site.lon for site in sites])[best]
        east = np.stack([-np.sin(longitude_rad), np.cos(longitude_rad), 0 * longitude_rad], axis=1)
        directions = (east, np.cross(zenith, east), zenith)
        eastward, northward, upward = ((sight * axis).sum(axis=1) for axis in directions)
        columns = (
            np.degrees(np.arctan2(eastward, northward)) % 360,
            np.degrees(np.arctan2(upward, np.hypot(eastward, northward))),
            doppler_hz(sight, ephemeris.velocities_km_s(node_id - 1, times_s), carrier_hz),
        )
        return [Look(*row) for row in np.nan_to_num(np.stack(columns, axis=1)).tolist()]
