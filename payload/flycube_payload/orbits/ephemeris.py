"""Earth-fixed positions and velocities: SGP4 on a grid, and cubic Hermite curves between."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sgp4.api import SGP4_ERRORS, SatrecArray

from flycube_payload.errors import InputError
from flycube_payload.orbits.earth import (
    ROTATION_RAD_S,
    Floats,
    Indices,
    dot,
    earth_fixed,
    sidereal_angle_rad,
)
from flycube_payload.orbits.elements import DAY_S, SGP4_ORIGIN_JD, Satellite, sgp4_days

#: In low orbit the curve then stays within a few metres of SGP4.
MAX_STEP_S = 60.0
#: At 48 bytes each.
MAX_STATES = 20_000_000
_CHUNK_STATES = 100_000
#: On any real orbit, the mean velocity over a step is within 10 m/s of that of its ends.
_MAX_MISMATCH_KM_S = 0.2
_DECAYED = 6
#: Where to look between the epoch and the start, as fractions of the way.
_PROBES = np.geomspace(1e-4, 1, 100)

_Number = TypeVar("_Number", float, Floats)


class Ephemeris:
    """Times are seconds after `start`.

    From the step in which SGP4 fails for a satellite, its states are NaN, so it is in no window.
    `faults` gives the reason, by the satellite's index.
    """

    def __init__(self, satellites: Sequence[Satellite], start: datetime, duration_s: float) -> None:
        if not 0 < duration_s < math.inf:
            raise InputError(f"Orbits need a duration above zero, not {duration_s:g} s.")
        self._steps = math.ceil(duration_s / MAX_STEP_S)
        if len(satellites) * self._steps > MAX_STATES:
            raise InputError(
                f"{len(satellites):,} satellites for {duration_s / DAY_S:,.1f} days is over the "
                f"limit of {MAX_STATES * MAX_STEP_S / DAY_S:,.0f} satellite-days."
            )
        self.satellites = tuple(satellites)
        self.start = start
        self.duration_s = duration_s
        self.step_s = duration_s / self._steps
        self.times_s = np.linspace(0, duration_s, self._steps + 1)
        self.faults: dict[int, str] = {}
        #: By satellite, time and axis.
        self.grid_km = np.empty((len(satellites), len(self.times_s), 3))
        self._grid_km_s = np.empty_like(self.grid_km)
        for chunk in _chunks(len(satellites), self._steps):
            self._propagate(chunk)

    def positions_km(self, satellites: ArrayLike, times_s: ArrayLike) -> Floats:
        """The indices and times broadcast together, and the result gains an axis of x, y and z."""
        return _curve(*self._steps_around(satellites, times_s), self.step_s)

    def all_positions_km(self, times_s: Floats) -> Floats:
        """By axis, satellite and time. For times close together it is far quicker."""
        u, step = self._steps_at(times_s)
        span, step = slice(step.min(), step.max() + 2), step - step.min()
        ends = (
            np.ascontiguousarray(np.moveaxis(grid[:, span], -1, 0)).take(step + side, axis=-1)
            for grid in (self.grid_km, self._grid_km_s)
            for side in (0, 1)
        )
        first_km, last_km, first_km_s, last_km_s = ends
        return _curve(u, first_km, last_km, first_km_s, last_km_s, self.step_s)

    def velocities_km_s(self, satellites: ArrayLike, times_s: ArrayLike) -> Floats:
        u, first, last, first_km_s, last_km_s = self._steps_around(satellites, times_s)
        mean_km_s = (last - first) / self.step_s
        return (1 - u) * (6 * u * mean_km_s + (1 - 3 * u) * first_km_s) + (
            u * (3 * u - 2) * last_km_s
        )

    def position_km(self, satellite: int, time_s: float) -> tuple[float, float, float]:
        """One position, without the overhead of array arithmetic."""
        steps = min(max(time_s / self.step_s, 0.0), self._steps)
        step = min(int(steps), self._steps - 1)
        ends_km = self.grid_km[satellite, step : step + 2].tolist()
        ends_km_s = self._grid_km_s[satellite, step : step + 2].tolist()
        x, y, z = [
            _curve(steps - step, first, last, first_km_s, last_km_s, self.step_s)
            for first, last, first_km_s, last_km_s in zip(*ends_km, *ends_km_s, strict=True)
        ]
        return x, y, z

    def _steps_at(self, times_s: ArrayLike) -> tuple[Floats, Indices]:
        """How far into its step each time is, and that step. Times outside count as an end."""
        steps = np.clip(np.asarray(times_s, np.float64) / self.step_s, 0, self._steps)
        step = np.minimum(steps.astype(np.intp), self._steps - 1)
        return steps - step, step

    def _steps_around(
        self, satellites: ArrayLike, times_s: ArrayLike
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        u, step = self._steps_at(times_s)
        first = np.asarray(satellites, np.intp) * len(self.times_s) + step
        km, km_s = self.grid_km.reshape(-1, 3), self._grid_km_s.reshape(-1, 3)
        return (
            u[..., None],
            km.take(first, axis=0),
            km.take(first + 1, axis=0),
            km_s.take(first, axis=0),
            km_s.take(first + 1, axis=0),
        )

    def _propagate(self, chunk: slice) -> None:
        satrecs = SatrecArray([satellite.satrec for satellite in self.satellites[chunk]])
        errors, teme_km, teme_km_s = satrecs.sgp4(*_julian(self.start, self.times_s))
        angle_rad = sidereal_angle_rad(self.start, self.times_s)
        km, km_s = earth_fixed(teme_km, angle_rad), earth_fixed(teme_km_s, angle_rad)
        km_s[..., 0] += ROTATION_RAD_S * km[..., 1]
        km_s[..., 1] -= ROTATION_RAD_S * km[..., 0]
        self.grid_km[chunk], self._grid_km_s[chunk] = km, km_s

        # Far from their epoch, SGP4's drag terms can run away without raising an error.
        mismatch = np.diff(teme_km, axis=1) / self.step_s
        mismatch -= (teme_km_s[:, 1:] + teme_km_s[:, :-1]) / 2
        failed = ~(dot(mismatch, mismatch) < _MAX_MISMATCH_KM_S**2)
        failed |= (errors[:, 1:] | errors[:, :-1]) > 0
        for row, index in enumerate(range(chunk.start, chunk.stop)):
            if error := self._error_since_epoch(self.satellites[index]):
                self._lose(index, 0, error)
            elif failed[row].any():
                step = int(failed[row].argmax())
                self._lose(index, step, int(errors[row, step : step + 2].max()))

    def _error_since_epoch(self, satellite: Satellite) -> int:
        """SGP4 brings a decayed satellite back out of the Earth later on, with no error."""
        times_s = satellite.age_days(self.start) * DAY_S * (_PROBES - 1)
        errors = satellite.satrec.sgp4_array(*_julian(self.start, times_s))[0]
        return int(errors[(errors > 0).argmax()])

    def _lose(self, satellite: int, step: int, error: int) -> None:
        first_lost = step + 1 if step else 0
        self.grid_km[satellite, first_lost:] = self._grid_km_s[satellite, first_lost:] = np.nan
        when = f"{self.times_s[step] / 3600:,.2f} h after the start" if step else "by the start"
        if error == _DECAYED:
            self.faults[satellite] = f"decayed {when}, according to SGP4."
        else:
            reason = SGP4_ERRORS.get(error, "its motion is not that of an orbit")
            self.faults[satellite] = f"decayed or invalid {when}: in SGP4, {reason}."


def ephemerides(
    satellites: Sequence[Satellite], start: datetime, duration_s: float
) -> Iterator[Ephemeris]:
    """A few satellites at a time, for work whose memory must not grow with the constellation."""
    for chunk in _chunks(len(satellites), duration_s / MAX_STEP_S):
        yield Ephemeris(satellites[chunk], start, duration_s)


def _chunks(satellites: int, steps: float) -> Iterator[slice]:
    size = max(1, int(_CHUNK_STATES / max(steps, 1)))
    return (slice(first, min(first + size, satellites)) for first in range(0, satellites, size))


def _julian(start: datetime, times_s: Floats) -> tuple[Floats, Floats]:
    days, fraction = divmod(sgp4_days(start), 1)
    return np.full(len(times_s), SGP4_ORIGIN_JD + days), fraction + times_s / DAY_S


def _curve(
    u: _Number,
    first: _Number,
    last: _Number,
    first_per_s: _Number,
    last_per_s: _Number,
    step_s: float,
) -> _Number:
    """The cubic with these values and slopes at its ends, a fraction `u` of the way along."""
    bend = u * (1 - u) * step_s
    return (
        first + u * u * (3 - 2 * u) * (last - first) + bend * (1 - u) * first_per_s
    ) - bend * u * last_per_s
