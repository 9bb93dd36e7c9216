"""A satellite and its SGP4 mean elements."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sgp4.api import WGS72, Satrec

DAY_S = 86_400
#: SGP4 counts days from this instant.
SGP4_ORIGIN = datetime(1949, 12, 31, tzinfo=UTC)
SGP4_ORIGIN_JD = 2_433_281.5
#: In low orbit, elements this old are wrong by tens of kilometres or more.
STALE_DAYS = 14


def sgp4_days(time: datetime) -> float:
    return (time - SGP4_ORIGIN) / timedelta(days=1)


@dataclass(frozen=True)
class Satellite:
    name: str
    satrec: Satrec

    def age_days(self, time: datetime) -> float:
        """How long after the elements' epoch `time` is."""
        epoch_days = self.satrec.jdsatepoch - SGP4_ORIGIN_JD + self.satrec.jdsatepochF
        return sgp4_days(time) - float(epoch_days)

    def staleness(self, start: datetime) -> str | None:
        """A warning, if the elements' epoch is too far from `start` to trust them."""
        age_days = self.age_days(start)
        if abs(age_days) <= STALE_DAYS:
            return None
        side = "before" if age_days > 0 else "after"
        return f"stale elements: their epoch is {abs(age_days):,.0f} days {side} the start."


def mean_elements(
    epoch: datetime,
    *,
    revolutions_per_day: float,
    inclination_deg: float,
    node_deg: float,
    anomaly_deg: float,
    eccentricity: float = 0.0,
    perigee_deg: float = 0.0,
    bstar: float = 0.0,
) -> Satrec:
    satrec = Satrec()
    # SGP4 uses neither the catalogue number nor the derivatives of the mean motion.
    satrec.sgp4init(
        WGS72,
        "i",
        0,
        sgp4_days(epoch),
        bstar,
        0.0,
        0.0,
        eccentricity,
        math.radians(perigee_deg),
        math.radians(inclination_deg),
        math.radians(anomaly_deg),
        revolutions_per_day * math.tau / 1440,
        math.radians(node_deg),
    )
    return satrec


class ElementSet(NamedTuple):
    """One record of a file. It may lack a name (empty) or a catalogue number (zero)."""

    name: str
    number: int
    satrec: Satrec
