"""The figures that a sweep's report can show, with their titles and units."""

from collections.abc import Sequence
from typing import NamedTuple

from flycube_tools.report.style import time_unit
from flycube_tools.sweeps.results import Run

_TITLES = {
    "best_accuracy": "Best accuracy",
    "accuracy": "Final accuracy",
    "round_duration_s": "Round duration",
    "idle_time_s": "Idle time in a round",
    "idle_fraction": "Idle share of the time",
    "mission_time_s": "Mission time",
    "rounds": "Rounds closed",
    "contributors": "Satellites in a round",
    "mean_power_mw": "Mean power of a satellite (mW)",
    "energy_wh": "Energy of a satellite (Wh)",
    "bytes_on_air": "Data on air",
}
_FRACTIONS = {"best_accuracy", "accuracy", "idle_fraction"}


class Metric(NamedTuple):
    key: str
    title: str
    #: The figure's value for one of the title's units.
    unit: float
    low: float
    high: float

    def text(self, value: float) -> str:
        shown = value / self.unit
        return f"{shown:,.0f}" if abs(shown) >= 99.95 else f"{shown:.3g}"

    @property
    def is_logarithmic(self) -> bool:
        return 0 < 20 * self.low < self.high and self.key not in _FRACTIONS


def metrics_of(runs: Sequence[Run]) -> dict[str, Metric]:
    """Every number in the results: the known ones first, then any others."""
    values: dict[str, list[float]] = {key: [] for key in _TITLES}
    for run in runs:
        for key, value in run.figures.items():
            if isinstance(value, int | float):
                values.setdefault(key, []).append(value)
    return {key: _metric(key, min(seen), max(seen)) for key, seen in values.items() if seen}


def _metric(key: str, low: float, high: float) -> Metric:
    title, unit = _TITLES.get(key, key), 1.0
    if key in _FRACTIONS:
        title, unit = f"{title} (%)", 0.01
    elif key == "bytes_on_air":
        title, unit = f"{title} (MB)", 1e6
    elif key in _TITLES and key.endswith("_s"):
        name, unit = time_scale(high)
        title = f"{title} ({name})"
    return Metric(key, title, unit, low, high)


def time_scale(span_s: float) -> tuple[str, float]:
    return ("days", 86_400) if span_s > 10 * 86_400 else time_unit(span_s)
