"""What a contact plan's file says, before a mission gives its nodes ids and its links rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

_NAMES_SHOWN = 8


class Access(NamedTuple):
    """A span in which two named nodes can talk, both ways."""

    a: str
    b: str
    start_s: float
    end_s: float
    #: Infinite where the file gives no rate.
    bytes_per_s: float = math.inf
    light_time_s: float = 0.0


@dataclass(frozen=True)
class Listing:
    kind: Literal["stk", "ion", "inline"]
    accesses: list[Access]
    #: In order of id.
    satellites: list[str]
    stations: list[str]
    #: When second zero is, if the file says.
    start: datetime | None = None


def chosen_names(names: Sequence[str], plan: Plan, path: Path) -> list[str]:
    """Which of a file's satellites fly, in order of id."""
    chosen = list(plan.orbits.names or names)
    for name in plan.orbits.names:
        if name not in names:
            raise InputError(f'orbits.names has "{name}", and {path} only {some_of(names)}.')
        if names.count(name) > 1 or chosen.count(name) > 1:
            raise InputError(f'"{name}" is in orbits.names or in {path} more than once.')
    if len(chosen) != plan.satellites:
        raise InputError(
            f"The mission has {plan.satellites} satellites, and "
            f"{'orbits.names' if plan.orbits.names else path} has {len(chosen)}: "
            f"{some_of(chosen)}. Set satellites = {len(chosen)}, or choose with orbits.names."
        )
    return chosen


def some_of(names: Sequence[object]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more
