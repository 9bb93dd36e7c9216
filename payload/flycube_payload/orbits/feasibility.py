"""Why a mission cannot work on a contact plan, and what would."""

import math
from collections.abc import Collection
from typing import Literal

import numpy as np

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.contacts import ContactPlan
from flycube_payload.orbits.budget import SLOWEST_RATE
from flycube_payload.orbits.computed_plan import Sightings
from flycube_payload.orbits.earth import EQUATOR_RADIUS_KM
from flycube_payload.orbits.listing import some_of
from flycube_payload.orbits.sky import MEAN_RADIUS_KM
from flycube_payload.plan import GROUND_ID, Plan
from flycube_payload.routing import earliest_routes
from flycube_payload.settings.ground_rounds import GROUND_ALGORITHMS

#: How far a circular orbit's radius wanders, as the Earth is no sphere.
_WANDER_KM = 15.0


def needs_of(plan: Plan) -> Literal["server", "rings", "server and plane"]:
    """Whom the algorithm must reach. Nothing else about it decides whether a plan serves it."""
    if plan.algorithm.name == "autoflsat":
        return "rings"
    is_intra_sl = plan.algorithm.name in GROUND_ALGORITHMS and plan.ground.selection == "intra-sl"
    return "server and plane" if is_intra_sl else "server"


def settings_obstacle(plan: Plan) -> str | None:
    """What no contacts could mend."""
    name, orbits = plan.algorithm.name, plan.orbits
    if name == "autoflsat" and orbits.links == "none" and plan.satellites > 1:
        return 'autoflsat needs links between satellites. Set orbits.links = "all".'
    if orbits.links == "none" and not plan.ground_station and plan.satellites > 1:
        return 'With orbits.links = "none" and no station, nobody can talk. Change one of them.'
    return None


def obstacle(plan: Plan, contacts: ContactPlan, sightings: Sightings | None = None) -> str | None:
    """None if the mission can work. With `sightings`, the advice draws on the orbits."""
    found = _autoflsat_gap(plan, contacts) if plan.algorithm.name == "autoflsat" else None
    reason, cut_off = found or _server_gap(plan, contacts)
    if not cut_off:
        needs_plane = needs_of(plan) == "server and plane"
        return _intra_sl_obstacle(plan, contacts, sightings) if needs_plane else None
    advice = _advice(plan, cut_off, sightings) if sightings else []
    return " ".join([reason, *advice])


def _intra_sl_obstacle(
    plan: Plan, contacts: ContactPlan, sightings: Sightings | None
) -> str | None:
    """Any one link will do. Planes of one satellite have none to close, under either profile."""
    rings = [ring for ring in contacts.planes if len(ring) > 1]
    if any(set(ring).intersection(contacts.peers(node)) for ring in rings for node in ring):
        return None
    if not contacts.planes and plan.satellites > 1:
        return "intra-sl needs planes, and this plan names none. Set orbits.rings."
    if not rings:
        return None
    lines = ["intra-sl needs links within a plane, and none ever closes."]
    if sightings:
        in_space = sightings.stretches.a != GROUND_ID
        lines += _signal_advice(plan, sightings, in_space) or _ring_advice(plan, sightings)
    lines.append('Without them, set ground.selection = "schedule" and orbits.links = "none".')
    return " ".join(lines)


def _server_gap(plan: Plan, contacts: ContactPlan) -> tuple[str, list[int]]:
    name, server = plan.algorithm.name, plan.server_id
    if name == "autoflsat":
        return "", []
    hub = "a station" if server == GROUND_ID else f"satellite {server}"
    others = plan.node_ids[1:]
    if cut_off := _unreached(contacts, server, others):
        return f"The contact plan never connects {_satellites(cut_off)} to {hub}.", cut_off
    if plan.orbits.relay:
        return "", []
    cut_off = sorted(set(others) - set(contacts.peers(server)))
    return (
        f"The contact plan gives {_satellites(cut_off)} no direct contact with {hub}. "
        "Set orbits.relay = true to go through the others."
    ), cut_off


def _autoflsat_gap(plan: Plan, contacts: ContactPlan) -> tuple[str, list[int]] | None:
    ids = plan.satellite_ids
    if not contacts.planes:
        return "autoflsat needs planes, and this plan names none. Set orbits.rings.", list(ids)
    for number, ring in enumerate(contacts.planes, 1):
        if cut_off := _unreached(contacts, ring[0], ring, set(plan.node_ids) - set(ring)):
            return (
                f"autoflsat needs closed rings, and within plane {number} nothing connects "
                f"{_satellites(cut_off)} to satellite {ring[0]}."
            ), cut_off
    if cut_off := _unreached(contacts, ids[0], ids, [GROUND_ID]):
        planes = [n for n, ring in enumerate(contacts.planes, 1) if set(ring) & set(cut_off)]
        mend = "" if plan.orbits.links == "all" else ' Set orbits.links = "all".'
        return (
            "autoflsat needs contacts between planes, and none connects satellite 1's to "
            f"plane{'s' * (len(planes) > 1)} {some_of(planes)}.{mend}"
        ), cut_off
    return None


def _unreached(
    contacts: ContactPlan, source: int, targets: Collection[int], avoid: Collection[int] = ()
) -> list[int]:
    return sorted(set(targets) - set(earliest_routes(contacts, source, targets, 0.0, 0, avoid)))


def _satellites(ids: list[int]) -> str:
    return f"satellite{'s' * (len(ids) > 1)} {some_of(ids)}"


def _advice(plan: Plan, cut_off: list[int], sightings: Sightings) -> list[str]:
    table = sightings.stretches
    lost = np.isin(table.a, cut_off) != np.isin(table.b, cut_off)
    if plan.algorithm.name == "autoflsat":
        lost &= table.a != GROUND_ID
    if lines := _signal_advice(plan, sightings, lost):
        return lines
    lines = _ring_advice(plan, sightings)
    if plan.algorithm.name == "autoflsat":
        return lines or ["More planes, or more orbits.hours, give more chances to meet."]
    if plan.ground_station:
        lines.append(
            "More orbits.stations, more orbits.hours or a lower orbits.min_elevation_deg give "
            "more passes."
        )
    else:
        lines.append("With ground_station = true, stations could carry the models.")
    return lines


def _signal_advice(plan: Plan, sightings: Sightings, lost: np.ndarray) -> list[str]:
    """`lost` marks the sightings that would have helped."""
    orbits, table, budget = plan.orbits, sightings.stretches, sightings.budget
    if orbits.profile == "lora" and lost.any():
        nearest_km = float(table.range_km[lost].min())
        rate = budget.fastest_closing(nearest_km)
        sight = f"They are in sight, across {nearest_km:,.0f} km."
        if rate is None:
            return [sight, budget.advice(nearest_km)]
        if orbits.home_rate and rate > RATE_NAMES.index(orbits.home_rate):
            short_db = budget.shortfall_db(nearest_km, RATE_NAMES.index(orbits.home_rate))
            return [
                sight,
                f"There {orbits.home_rate} falls {short_db:.1f} dB short: leave "
                "orbits.home_rate unset.",
            ]
    return []


def _ring_advice(plan: Plan, sightings: Sightings) -> list[str]:
    orbits = plan.orbits
    if orbits.source != "walker" or orbits.profile != "lora" or orbits.links == "none":
        return []
    count = plan.satellites // orbits.planes
    radius_km = EQUATOR_RADIUS_KM + orbits.altitude_km
    lowest_km = MEAN_RADIUS_KM + orbits.clearance_km + _WANDER_KM
    if count == 1 or radius_km * math.cos(math.pi / count) > lowest_km:
        return []
    lines = [
        f"The Earth, with {orbits.clearance_km:g} km of clearance, hides the neighbours in a ring "
        f"of {count} at {orbits.altitude_km:g} km."
    ]

    def offer(what: str, count: int, radius_km: float) -> None:
        apart_km = 2 * (radius_km + _WANDER_KM) * math.sin(math.pi / count)
        rate = sightings.budget.fastest_closing(apart_km)
        if rate is not None:
            lines.append(f"{what} would close it, at {RATE_NAMES[rate]}.")
        else:
            short_db = sightings.budget.shortfall_db(apart_km, SLOWEST_RATE)
            lines.append(f"{what} would close it, with {short_db:.1f} dB more signal.")

    if radius_km > lowest_km:
        enough = math.ceil(math.pi / math.acos(lowest_km / radius_km))
        offer(f"{enough} satellites in each plane", enough, radius_km)
    if count > 2:
        high_km = math.ceil((lowest_km / math.cos(math.pi / count) - EQUATOR_RADIUS_KM) / 10) * 10
        offer(f"An altitude of {high_km:,} km", count, EQUATOR_RADIUS_KM + high_km)
    return lines
