"""Keeps a fleet's contact plan ahead of the clock, for as long as its orbits can be computed.

Days are counted from the plan's start, so every node finds the same contacts whenever it began.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from datetime import timedelta
from typing import NamedTuple

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.contacts import Contact, ContactPlan, Schedule
from flycube_payload.errors import InputError
from flycube_payload.orbits.computed_plan import Sightings
from flycube_payload.orbits.elements import DAY_S
from flycube_payload.orbits.ephemeris import Ephemeris
from flycube_payload.orbits.sky import Sky
from flycube_payload.orbits.world import World
from flycube_payload.plan import GROUND_ID, Plan

#: A satellite with no pass in this long has none left.
_SEARCH_DAYS = 14


class Day(NamedTuple):
    #: In mission time. The sky counts its own times from here.
    start_s: float
    sky: Sky
    contacts: list[Contact]


class _Outlook(NamedTuple):
    """All that is known on one day."""

    days: dict[int, Day]
    contacts: ContactPlan


class _RollingPlan(ContactPlan):
    def replace(self, fresh: ContactPlan) -> None:
        """In place, because a running mission holds on to its plan."""
        vars(self).update(vars(fresh))


class Almanac:
    def __init__(self, world: World, worker: Executor | None = None) -> None:
        """In real time, give a `worker`: it prepares tomorrow, so that no loop waits for that."""
        self.world = world
        self.start_utc_s = world.start.timestamp()
        self._rolls = world.sky is not None and world.settings.profile == "lora"
        self._contacts = _RollingPlan(world.contacts.contacts, world.contacts.planes)
        self._days: dict[int, Day] = {}
        self._today: int | None = None
        self._worker = worker
        self._prepared: dict[int, Future[_Outlook]] = {}

    def contacts_at(self, utc_s: float) -> ContactPlan:
        """Always the same object, brought up to date."""
        today = _day_number(utc_s - self.start_utc_s)
        if self._rolls and today != self._today:
            self._roll_to(today)
        return self._contacts

    def schedule(self, utc_s: Callable[[], float]) -> Schedule:
        """One node's view. Mission time is UTC less the plan's start."""

        def now_s() -> float:
            # Whoever consults the plan reads the clock too, so no task need keep it fresh.
            self.contacts_at(now_utc_s := utc_s())
            return now_utc_s - self.start_utc_s

        return Schedule(self.contacts_at(utc_s()), now_s)

    def refuse_if_over(self, utc_s: float) -> None:
        settings = self.world.settings
        # Without a start, a Walker fleet is made up, and its passes are no real satellite's.
        goes_on = self._rolls and (settings.source != "walker" or settings.start)
        if not goes_on and utc_s >= self.start_utc_s + self.world.horizon_s:
            raise InputError(
                f"The contact plan that starts at {self.world.start:%Y-%m-%d %H:%M} UTC is over. "
                "Give a newer plan or set orbits.start, and check this computer's clock."
            )

    def doubt(self, utc_s: float) -> str:
        """Why the passes may by now be wrong, if there is a reason."""
        if self._rolls and self.world.settings.source != "walker":
            ephemeris = self.day_at(utc_s - self.start_utc_s).sky.ephemeris
            for index, satellite in enumerate(ephemeris.satellites):
                if satellite.staleness(ephemeris.start) or index in ephemeris.faults:
                    return f"The elements of {satellite.name} are too old. Restart with newer ones."
        return ""

    def day_at(self, time_s: float) -> Day:
        assert self.world.sky, "a listed plan has no orbits"
        if not self._rolls:
            return Day(0.0, self.world.sky, self.world.contacts.contacts)
        return self._day(_day_number(time_s), self._days)

    def _roll_to(self, today: int) -> None:
        prepared = self._prepared.get(today)
        outlook = prepared.result() if prepared else self._outlook(today, self._days)
        self._days, self._today = outlook.days, today
        self._contacts.replace(outlook.contacts)
        if self._worker:
            # From a copy, so that the threads change nothing that they share.
            tomorrow = self._worker.submit(self._outlook, today + 1, dict(self._days))
            self._prepared = {today + 1: tomorrow}

    def _outlook(self, today: int, known: dict[int, Day]) -> _Outlook:
        assert self.world.sky
        # Yesterday stays, for the pass that is under way at the turn of the day.
        ahead = math.ceil(self.world.settings.hours / 24)
        first, last = max(today - 1, 0), today + ahead
        unseen = set(range(1, len(self.world.names) + 1)) if self.world.sky.stations else set()
        for number in range(today + 1, today + 1 + _SEARCH_DAYS):
            if not unseen:
                break
            unseen -= {one.b for one in self._day(number, known).contacts if one.a == GROUND_ID}
            last = max(last, number)
        kept = sorted({*range(ahead), *range(first, last + 1)})
        days = {number: self._day(number, known) for number in kept}
        contacts = (one for day in days.values() for one in day.contacts)
        plan = ContactPlan(contacts, self.world.contacts.planes)
        # Sparse QuAFL takes its turns from this list, which must be the same on any day.
        plan.contacts = [one for one in plan.contacts if one.start_s < ahead * DAY_S]
        return _Outlook(days, plan)

    def _day(self, number: int, known: dict[int, Day]) -> Day:
        if number not in known:
            known[number] = self._fly(number * DAY_S)
        return known[number]

    def _fly(self, start_s: float) -> Day:
        """With the rings and the home rate that the fleet began with."""
        world = self.world
        assert world.sky
        orbits = world.settings.model_copy(update={"hours": 24, "rings": world.contacts.planes})
        start = world.start + timedelta(seconds=start_s)
        ephemeris = Ephemeris(world.sky.ephemeris.satellites, start, DAY_S)
        sky = Sky(ephemeris, world.sky.stations, orbits)
        sightings = Sightings(Plan.model_construct(satellites=len(sky.names), orbits=orbits), sky)
        contacts = [
            one._replace(start_s=start_s + one.start_s, end_s=start_s + one.end_s)
            for one in sightings.lora_contacts(RATE_NAMES.index(world.home_rate))
            if one.start_s < one.end_s  # Not so, being NaN, where a satellite decays.
        ]
        return Day(start_s, sky, contacts)


def _day_number(time_s: float) -> int:
    return max(0, int(time_s // DAY_S))
