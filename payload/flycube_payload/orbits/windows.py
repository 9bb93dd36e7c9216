"""Finds the spans in which smooth functions of time are positive, many functions at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flycube_payload.orbits.earth import Floats, Indices

Flags = NDArray[np.bool_]
#: Takes row numbers and seconds, which broadcast together. NaN counts as negative.
Function = Callable[[Indices, Floats], Floats]

TOLERANCE_S = 0.004
_CHUNK_SAMPLES = 250_000
_GOLDEN = (math.sqrt(5) - 1) / 2
_FAR_BELOW = -1e30
#: A parabola overshoots its best sample by an eighth of the second difference at most. This
#: multiple of it leaves room for the sharpest peak that an orbit gives: a low overhead pass.
_OVERSHOOT = 8


class Windows(NamedTuple):
    """Parallel arrays, ordered by row and then by time."""

    row: Indices
    start_s: Floats
    end_s: Floats
    peak: Floats


def find_windows(
    function: Function,
    rows: int,
    times_s: Floats,
    on_grid: Callable[[Indices], Floats] | None = None,
) -> Windows:
    """Where each of `rows` functions is positive, cut at the ends of the even grid `times_s`.

    Windows and gaps shorter than a step are found, so long as a function turns at most once in two
    steps. `on_grid(rows)` is a quicker way to the values at `times_s`, if the caller has one.
    """

    def value(row: Indices, time_s: Floats) -> Floats:
        return np.fmax(function(row, time_s), _FAR_BELOW)

    if not rows:
        return Windows(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0))
    surveys = []
    size = max(1, _CHUNK_SAMPLES // len(times_s))
    for first in range(0, rows, size):
        chunk = np.arange(first, min(first + size, rows))
        samples = on_grid(chunk) if on_grid else function(chunk[:, None], times_s)
        surveys.append(_survey(np.fmax(samples, _FAR_BELOW), first))
    survey = _Survey(*map(np.concatenate, zip(*surveys, strict=True)))
    return _refine(value, survey, times_s)


class _Survey(NamedTuple):
    """What the samples show. Each entry is a row, a step and a sign."""

    #: The sign changes after this step; +1 is a rise. Steps -1 and the last mark a cut window.
    crossings: Indices
    #: A maximum (+1) or a minimum (-1) that is worth finding exactly.
    turns: Indices


def _survey(samples: Floats, first_row: int) -> _Survey:
    steps = samples.shape[1]
    row, step, sign = _changes(samples > 0, before=False, after=False)
    crossings = np.column_stack([row + first_row, step - 1, sign])

    # Either end may hide a turn in its step, so the first is always a turn, and so is the last.
    rising = samples[:, 1:] > samples[:, :-1]
    row, step, sign = _changes(rising, before=~rising[:, :1], after=~rising[:, -1:])
    sign, sample = -sign, samples[row, step]
    before, after = samples[row, step - 1], samples[row, (step + 1) % steps]
    may_cross = np.abs(sample) <= _OVERSHOOT * np.abs(before - 2 * sample + after)
    may_cross |= (step == 0) | (step == steps - 1)
    wanted = np.where(sign > 0, (sample > 0) | may_cross, (sample > 0) & may_cross)
    return _Survey(crossings, np.column_stack([row + first_row, step, sign])[wanted])


def _changes(flags: Flags, before: Flags | bool, after: Flags | bool) -> tuple[Indices, ...]:
    """The row and column of each flag that differs from the one before, and +1 if it is set."""
    padded = np.empty((len(flags), flags.shape[1] + 2), np.bool_)
    padded[:, :1], padded[:, 1:-1], padded[:, -1:] = before, flags, after
    row, column = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), flags.shape[1] + 1)
    return row, column, np.where(padded[row, column + 1], 1, -1)


def _refine(value: Function, survey: _Survey, times_s: Floats) -> Windows:
    turn_row, step, turn_sign = survey.turns.T
    before_s, after_s = (times_s.take(step + side, mode="clip") for side in (-1, 1))
    turn_s = _summit_s(lambda time_s: turn_sign * value(turn_row, time_s), before_s, after_s)
    turn_value = value(turn_row, turn_s)
    # These turns cross zero and come back between samples, which gives each two more edges.
    hidden = ((turn_value > 0) == (turn_sign > 0)) & (
        (value(turn_row, times_s[step]) > 0) != (turn_sign > 0)
    )

    row, step, sign = survey.crossings.T
    row = np.concatenate([row, turn_row[hidden], turn_row[hidden]])
    sign = np.concatenate([sign, turn_sign[hidden], -turn_sign[hidden]])
    low_s = np.concatenate([times_s.take(step, mode="clip"), before_s[hidden], turn_s[hidden]])
    high_s = np.concatenate([times_s.take(step + 1, mode="clip"), turn_s[hidden], after_s[hidden]])
    edges_s = _edge_s(lambda time_s: (value(row, time_s) > 0) == (sign > 0), low_s, high_s)
    order = np.lexsort((edges_s, row))
    row, start_s, end_s = row[order[::2]], edges_s[order[::2]], edges_s[order[1::2]]

    peak = np.maximum(0, np.maximum(value(row, start_s), value(row, end_s)))
    inside = turn_value > 0
    stride_s = 2 * (times_s[-1] - times_s[0])
    turn_keys = (turn_row * stride_s + turn_s)[inside]
    window = np.searchsorted(row * stride_s + start_s - TOLERANCE_S, turn_keys) - 1
    np.maximum.at(peak, window, turn_value[inside])
    return Windows(row, start_s, end_s, peak)


def _edge_s(is_past: Callable[[Floats], Flags], low_s: Floats, high_s: Floats) -> Floats:
    """Bisection."""
    while np.any(high_s - low_s > TOLERANCE_S):
        middle_s = (low_s + high_s) / 2
        past = is_past(middle_s)
        low_s, high_s = np.where(past, low_s, middle_s), np.where(past, middle_s, high_s)
    return (low_s + high_s) / 2


def _summit_s(height: Callable[[Floats], Floats], near_s: Floats, far_s: Floats) -> Floats:
    """Golden-section search. The best time so far lies nearer to `near_s`, on either side."""
    best_s = far_s + _GOLDEN * (near_s - far_s)
    best = height(best_s)
    while np.any(np.abs(far_s - near_s) > TOLERANCE_S):
        trial_s = near_s + _GOLDEN * (far_s - near_s)
        trial = height(trial_s)
        better = trial > best
        near_s, far_s = np.where(better, best_s, trial_s), np.where(better, far_s, near_s)
        best_s, best = np.where(better, trial_s, best_s), np.maximum(trial, best)
    return best_s
