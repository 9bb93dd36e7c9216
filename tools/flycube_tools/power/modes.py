"""The time that a satellite spends in each power mode."""

from flycube_tools.spans import Spans, overlap_s, total_s


def time_in_modes_s(sending: Spans, computing: Spans, duration_s: float) -> dict[str, float]:
    """Coding and aggregation load the processor too, so all computing counts as training."""
    both_s = overlap_s(sending, computing)
    sending_s, computing_s = total_s(sending), total_s(computing)
    return {
        "idle": duration_s - sending_s - computing_s + both_s,
        "tx": sending_s - both_s,
        "training": computing_s - both_s,
        "training-tx": both_s,
    }
