"""The ground station's archive, holding a year of 100 satellites and 10 million values."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from flycube_bus import frames
from flycube_bus.dictionary import TELEMETRY
from flycube_bus.rates import LADDER, airtime_us
from flycube_ground.archive import Archive
from flycube_ground.views import Value
from flycube_hil.link_settings import LinkSettings
from flycube_payload.telemetry_log import REPLY_SAMPLES
from flycube_tools.benchmarks import Metric

FIDELITY = "synthetic telemetry, wall clock"
PEER = "13 radios sending nothing but beacons at the fastest rate; an hour's plot"
SATELLITES = 100
VALUES = 10_000_000
RADIOS = 13
#: A sample for each point, so that both plots are full.
POINTS = 600
_YEAR_S, _HOUR_S = 365 * 86_400, 3600
_START_S = 1_767_225_600
_PLOTS = 51
_PLOTTED, _SPIKE_MA = "bus_ma", 60_000

Sample = tuple[float, int, dict[str, Value]]


def radios_values_per_s() -> float:
    size = frames.MIN_SIZE + struct.calcsize(frames.BEACON_HEAD) + sum(f.size for f in TELEMETRY)
    period_s = airtime_us(size, *LADDER[0], ldro=False) / 1e6 + LinkSettings().gap_ms / 1e3
    return RADIOS * len(TELEMETRY) / period_s


def _samples(random: np.random.Generator, node_id: int, times_s: list[float]) -> list[Sample]:
    columns: dict[str, list[Value]] = {}
    for field in TELEMETRY:
        low, high = (7000, 8400) if field.name == "battery_mv" else (0, min(field.high, 9000))
        drawn = random.integers(low, high + 1, len(times_s)).tolist()
        columns[field.name] = [field.choices[i] for i in drawn] if field.choices else drawn
    return [
        (utc_s, node_id, dict(zip(columns, row, strict=True)))
        for utc_s, *row in zip(times_s, *columns.values(), strict=True)
    ]


def _year_in_replies(random: np.random.Generator, count: int) -> Iterator[list[Sample]]:
    """As stored telemetry comes: a reply from each satellite in turn."""
    times_s = np.linspace(_START_S, _START_S + _YEAR_S - _HOUR_S - 1, count).tolist()
    for first in range(0, count, REPLY_SAMPLES):
        for node_id in range(1, SATELLITES + 1):
            yield _samples(random, node_id, times_s[first : first + REPLY_SAMPLES])


def _last_hour(random: np.random.Generator, count: int) -> Iterator[list[Sample]]:
    """As beacons come: one sample at a time, from every satellite."""
    for utc_s in np.linspace(_START_S + _YEAR_S - _HOUR_S, _START_S + _YEAR_S, count).tolist():
        samples = _samples(random, 0, [utc_s] * SATELLITES)
        yield [(utc_s, node_id, values) for node_id, (*_, values) in enumerate(samples, 1)]


def _intake_per_s(archive: Archive, groups: Iterable[list[Sample]], batched: bool) -> float:
    count, spent_s = 0, 0.0
    for group in groups:
        began_s = perf_counter()
        with archive.batch() if batched else nullcontext():
            for sample in group:
                archive.add_values(*sample)
        spent_s += perf_counter() - began_s
        count += len(group) * len(TELEMETRY)
    # A read makes the archive finish what it has put off, and that is part of the intake.
    began_s = perf_counter()
    archive.series(1, _PLOTTED)
    return count / (spent_s + perf_counter() - began_s)


def _plot_s(archive: Archive, span_s: int) -> float:
    end_s = _START_S + _YEAR_S
    began_s = perf_counter()
    plot = archive.series(1, _PLOTTED, end_s - span_s, end_s, POINTS)
    spent_s = perf_counter() - began_s
    if max(plot.high) != _SPIKE_MA:
        raise RuntimeError("The plot lost its spike.")
    return spent_s


def measure(seed: int) -> dict[str, Metric]:
    random = np.random.default_rng(seed)
    each = -(-VALUES // (SATELLITES * len(TELEMETRY)))
    spike = _samples(random, 1, [_START_S + _YEAR_S - _HOUR_S / 2])[0]
    spike[2][_PLOTTED] = _SPIKE_MA
    with (
        TemporaryDirectory(prefix="flycube-archive-") as folder,
        closing(Archive(Path(folder, "archive.sqlite"), emulated=True)) as archive,
    ):
        intake = _intake_per_s(archive, _year_in_replies(random, each), batched=True)
        unbatched = _intake_per_s(archive, _last_hour(random, POINTS), batched=False)
        archive.add_values(*spike)
        plots_s = [(_plot_s(archive, _YEAR_S), _plot_s(archive, _HOUR_S)) for _ in range(_PLOTS)]
    year_s, hour_s = map(median, zip(*plots_s, strict=True))
    return {
        "intake": Metric(ours=intake, peer=radios_values_per_s(), unit="values/s"),
        "intake_unbatched": Metric(ours=unbatched, peer=radios_values_per_s(), unit="values/s"),
        "plot_s": Metric(ours=year_s, peer=hour_s, unit="s"),
    }
