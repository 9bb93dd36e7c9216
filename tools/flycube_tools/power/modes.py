"""The time that a satellite spends in each power mode."""

import numpy as np

from flycube_payload.orbits.earth import Floats
from flycube_tools.spans import Spans, merge


def time_in_modes_s(sending: Spans, computing: Spans, duration_s: float) -> dict[str, float]:
    so_far_s = time_in_modes_until_s(sending, computing, np.array([duration_s]))
    return {mode: float(times_s[0]) for mode, times_s in so_far_s.items()}


def time_in_modes_until_s(sending: Spans, computing: Spans, ends_s: Floats) -> dict[str, Floats]:
    """Coding and aggregation load the processor too, so all computing counts as training."""
    both = np.concatenate([sending, computing])
    busy_s = _elapsed_s(merge(both[both[:, 0].argsort()], gap_s=0), ends_s)
    sending_s, computing_s = _elapsed_s(sending, ends_s), _elapsed_s(computing, ends_s)
    times_s = {
        "idle": ends_s - busy_s,
        "tx": busy_s - computing_s,
        "training": busy_s - sending_s,
        "training-tx": sending_s + computing_s - busy_s,
    }
    return {mode: np.maximum(time_s, 0) for mode, time_s in times_s.items()}


def _elapsed_s(spans: Spans, ends_s: Floats) -> Floats:
    if not len(spans):
        return np.zeros(len(ends_s))
    totals_s = np.r_[0, np.cumsum(spans[:, 1] - spans[:, 0])]
    return np.asarray(np.interp(ends_s, spans.ravel(), totals_s.repeat(2)[1:-1]))
