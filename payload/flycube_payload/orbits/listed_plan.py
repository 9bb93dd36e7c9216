"""Contacts from a list of accesses: gives the names ids, and the links rates."""

import math
from collections.abc import Iterable
from pathlib import Path

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.contacts import Contact
from flycube_payload.errors import InputError
from flycube_payload.orbits.budget import SLOWEST_RATE, LinkBudget, bytes_per_s, opening_s
from flycube_payload.orbits.earth import EQUATOR_RADIUS_KM
from flycube_payload.orbits.listing import Access, Listing, chosen_names
from flycube_payload.orbits.planes import Planes
from flycube_payload.orbits.sky import MEAN_RADIUS_KM
from flycube_payload.plan import GROUND_ID, Plan
from flycube_payload.settings.orbits import OrbitSettings

#: ION counts light time in whole seconds, so its plans give 1 for anything near the Earth.
_NEAR_LIGHT_TIME_S = 1

Row = tuple[int, int, Access]


def inline_listing(plan: Plan) -> Listing:
    accesses = [Access(str(a), str(b), *span) for a, b, *span in plan.orbits.contacts]
    return Listing("inline", accesses, list(map(str, plan.satellite_ids)), [str(GROUND_ID)])


def numbered(listing: Listing, plan: Plan, planes: Planes) -> tuple[list[str], list[Row]]:
    """The satellites' names in order of id, and the accesses that the mission may use."""
    satellites, stations = listing.satellites, listing.stations
    if listing.kind == "ion" and plan.ground_station:
        chosen = plan.orbits.names
        stations = [name for name in satellites if name not in chosen][:1]
        satellites = [name for name in satellites if name not in stations]
    names = chosen_names(satellites, plan, plan.orbits.file or Path())
    ids = {name: number for number, name in enumerate(names, 1)}
    if plan.ground_station:
        ids |= dict.fromkeys(stations, GROUND_ID)
    rows = []
    for access in listing.accesses:
        if access.a in ids and access.b in ids and access.end_s > max(access.start_s, 0):
            a, b = sorted((ids[access.a], ids[access.b]))
            if a != b and planes.may_talk(a, b, plan.orbits):
                rows.append((a, b, access._replace(start_s=max(access.start_s, 0.0))))
    return names, rows


def lora_contacts(kind: str, rows: list[Row], orbits: OrbitSettings) -> tuple[int, list[Contact]]:
    """The home rate, and the contacts."""
    for _, _, access in rows:
        if access.light_time_s > _NEAR_LIGHT_TIME_S:
            raise InputError(
                f"{orbits.file}: nodes {access.a} and {access.b} are {access.light_time_s:g} light "
                "seconds apart, and the LoRa link waits for answers only from near the Earth. "
                'Choose other nodes with orbits.names, or set orbits.profile = "paper".'
            )
    chosen = RATE_NAMES.index(orbits.home_rate) if orbits.home_rate else None
    if kind == "stk":
        on_ground = {a == GROUND_ID for a, _, _ in rows}
        by_kind = {is_pass: _rate_at_the_edge(is_pass, orbits) for is_pass in on_ground}
        rates = [by_kind[a == GROUND_ID] for a, _, _ in rows]
    elif kind == "ion":
        rates = [_rate_within(access.bytes_per_s) for _, _, access in rows]
    else:
        rates = [chosen or 0] * len(rows)
    needed = max(rates, default=0)
    if chosen is not None and chosen < needed:
        raise InputError(
            f'orbits.home_rate = "{orbits.home_rate}" is faster than some contacts of '
            f"{orbits.file}. Use {RATE_NAMES[needed]}, or leave it unset."
        )
    home = needed if chosen is None else chosen
    contacts = (
        Contact(a, b, x.start_s, x.end_s, min(bytes_per_s(rate), x.bytes_per_s), opening_s(home))
        for (a, b, x), rate in zip(rows, rates, strict=True)
    )
    return home, without_overlaps(contacts)


def without_overlaps(contacts: Iterable[Contact]) -> list[Contact]:
    """A pair's overlapping or abutting contacts are joined, as when two stations see one pass."""
    kept: list[Contact] = []
    for contact in sorted(contacts):
        last = kept[-1] if kept else None
        if last is None or last[:2] != contact[:2] or contact.start_s > last.end_s:
            kept.append(contact)
        elif (last.bytes_per_s, last.latency_s) == (contact.bytes_per_s, contact.latency_s):
            kept[-1] = last._replace(end_s=max(last.end_s, contact.end_s))
        elif contact.end_s > last.end_s:
            kept.append(contact._replace(start_s=last.end_s))
    return kept


def _rate_within(stated_bytes_per_s: float) -> int:
    fitting = (rate for rate in range(SLOWEST_RATE) if bytes_per_s(rate) <= stated_bytes_per_s)
    return next(fitting, SLOWEST_RATE)


def _rate_at_the_edge(is_pass: bool, orbits: OrbitSettings) -> int:
    """A report gives no ranges, so take the longest that the mission's altitude allows."""
    radius_km = EQUATOR_RADIUS_KM + orbits.altitude_km
    if is_pass:
        mask_rad = math.radians(orbits.min_elevation_deg)
        across_km = EQUATOR_RADIUS_KM * math.cos(mask_rad)
        range_km = math.sqrt(radius_km**2 - across_km**2) - EQUATOR_RADIUS_KM * math.sin(mask_rad)
    else:
        lowest_km = min(MEAN_RADIUS_KM + orbits.clearance_km, radius_km)
        range_km = 2 * math.sqrt(radius_km**2 - lowest_km**2)
    budget = LinkBudget(orbits)
    rate = budget.fastest_closing(range_km)
    if rate is None:
        raise InputError(
            f"At orbits.altitude_km = {orbits.altitude_km:g}, the contacts of {orbits.file} reach "
            f"{range_km:,.0f} km. {budget.advice(range_km)}"
        )
    return rate
