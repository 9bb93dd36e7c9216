"""When each satellite passes, and where in the sky it is."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from flycube_ground import views
from flycube_ground.station.almanac import Almanac
from flycube_payload.orbits.earth import Floats
from flycube_payload.orbits.passes import doppler_hz
from flycube_payload.orbits.sky import Sky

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
    def __init__(self, almanac: Almanac | None, satellite_ids: Sequence[int]) -> None:
        self._almanac = almanac
        self._satellite_ids = satellite_ids
        sky = almanac.world.sky if almanac else None
        self.has_sky = bool(sky and sky.stations)
        self._planned: dict[Pass, views.PlannedPass] = {}

    def _after(self, node_id: int, utc_s: float) -> Iterator[Pass]:
        """A pass is a run of contacts at different rates. On a bench it never ends."""
        if self._almanac is None:
            yield Pass(-math.inf, math.inf, node_id)
            return
        plan, start_utc_s = self._almanac.contacts_at(utc_s), self._almanac.start_utc_s
        run: Pass | None = None
        for contact in plan.between(_GROUND, node_id):
            rise_utc_s = start_utc_s + contact.start_s
            if run and rise_utc_s <= run.set_utc_s:
                rise_utc_s = run.rise_utc_s
            elif run and run.set_utc_s > utc_s:
                yield run
            run = Pass(rise_utc_s, start_utc_s + contact.end_s, node_id)
        if run and run.set_utc_s > utc_s:
            yield run

    def next_of(self, node_id: int, utc_s: float) -> Pass | None:
        """The pass that is under way, or else the next."""
        return next(self._after(node_id, utc_s), None)

    def upcoming(self, utc_s: float) -> Iterator[Pass]:
        """Every satellite's passes that have not ended, in order of rising."""
        return heapq.merge(*(self._after(node_id, utc_s) for node_id in self._satellite_ids))

    def planned(self, utc_s: float, count: int) -> list[views.PlannedPass]:
        if self._almanac is None:
            return []
        # Pages ask again and again, so the last answer's tracks are kept.
        self._planned = {
            one: self._planned.get(one) or self._view(one)
            for one in islice(self.upcoming(utc_s), count)
        }
        return list(self._planned.values())

    def _view(self, one: Pass) -> views.PlannedPass:
        times_utc_s = np.linspace(one.rise_utc_s, one.set_utc_s, _TRACK_POINTS).tolist()
        looks = self.looks(one.node_id, times_utc_s) if self.has_sky else []
        return views.PlannedPass(
            **one._asdict(),
            max_elevation_deg=max((look.elevation_deg for look in looks), default=None),
            track=[(round(look.azimuth_deg, 2), round(look.elevation_deg, 2)) for look in looks],
        )

    def looks(self, node_id: int, times_utc_s: Sequence[float]) -> list[Look]:
        """At each time, from the site that sees the satellite highest."""
        almanac = self._almanac
        assert almanac, "a bench has no orbits"
        times_s = (utc_s - almanac.start_utc_s for utc_s in times_utc_s)
        carrier_hz = almanac.world.settings.frequency_mhz * 1e6
        return [
            look
            for day, within_s in groupby(times_s, almanac.day_at)
            for look in self._looks(
                day.sky, node_id, np.array(list(within_s)) - day.start_s, carrier_hz
            )
        ]

    @staticmethod
    def _looks(sky: Sky, node_id: int, times_s: Floats, carrier_hz: float) -> list[Look]:
        ephemeris, sites = sky.ephemeris, sky.stations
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
