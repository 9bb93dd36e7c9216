"""Stretches of mission time, as arrays of (start_s, end_s) rows that do not overlap."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Spans = NDArray[np.float64]


def as_spans(pairs: Sequence[tuple[float, float]], end_s: float) -> Spans:
    """Sort the pairs, and keep what lies between time zero and `end_s`."""
    spans = np.clip(np.array(sorted(pairs), dtype=np.float64).reshape(-1, 2), 0, end_s)
    return merge(spans[spans[:, 1] > spans[:, 0]], gap_s=0)


def merge(spans: Spans, gap_s: float) -> Spans:
    """Join spans, sorted by start, that overlap or are at most `gap_s` apart."""
    if not len(spans):
        return spans
    ends_s = np.maximum.accumulate(spans[:, 1])
    apart = spans[1:, 0] - ends_s[:-1] > gap_s
    return np.column_stack([spans[np.r_[True, apart], 0], ends_s[np.r_[apart, True]]])


def total_s(spans: Spans) -> float:
    return float((spans[:, 1] - spans[:, 0]).sum())
