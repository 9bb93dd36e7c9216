"""What a sweep's runs add up to: spread over seeds, comparisons, and who meets the goal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from flycube_payload.orbits.sky import stations_of
from flycube_tools.mission import Mission
from flycube_tools.sweeps.results import Run
from flycube_tools.sweeps.sweep_file import Comparison, Goal

Labels = tuple[str, ...]


class Spread(NamedTuple):
    """The mean, least and greatest over seeds."""

    mean: float
    low: float
    high: float


class Design(NamedTuple):
    labels: Labels
    satellites: int
    stations: int
    time_s: float
    power_mw: float


def spread(runs: Iterable[Run], metric: str) -> Spread | None:
    """Of each seed's mean, so that differences between cells are not taken for chance."""
    by_seed: dict[int, list[float]] = {}
    for run in runs:
        if isinstance(value := run.figures.get(metric), int | float):
            by_seed.setdefault(run.cell.seed, []).append(value)
    means = [fmean(values) for values in by_seed.values()]
    return Spread(fmean(means), min(means), max(means)) if means else None


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[str]]
    #: The seeds of each cell.
    cells: dict[Labels, list[Run]]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Grid":
        cells: dict[Labels, list[Run]] = {}
        for run in runs:
            cells.setdefault(tuple(run.cell.labels.values()), []).append(run)
        names = enumerate(runs[0].cell.labels)
        return cls({name: list({labels[i]: 0 for labels in cells}) for i, name in names}, cells)

    def compare(self, comparison: Comparison) -> dict[str, dict[str, Spread]]:
        """A row for each label of `by`. Its entries average the same choices on other axes."""
        rows: dict[str, dict[str, dict[Labels, list[Run]]]] = {}
        for runs in self.cells.values():
            labels = runs[0].cell.labels
            chosen = all(labels[axis] in kept for axis, kept in comparison.where.items())
            if chosen and spread(runs, comparison.metric):
                others = tuple(v for axis, v in labels.items() if axis != comparison.along)
                row = rows.setdefault(labels[comparison.by] if comparison.by else "", {})
                row.setdefault(labels[comparison.along], {})[others] = runs
        table: dict[str, dict[str, Spread]] = {}
        for name, row in rows.items():
            common = sorted(set.intersection(*map(set, row.values())))
            for label, cells in row.items():
                if found := spread(
                    (run for key in common for run in cells[key]), comparison.metric
                ):
                    table.setdefault(name, {})[label] = found
        return table

    def smallest(self, goal: Goal) -> list[Design]:
        """Cells that meet the goal on every seed, unless a rival does with less hardware.

        Rivals have the same label on each axis that leaves the constellation alone.
        """
        missions = {k: m for k, runs in self.cells.items() if (m := runs[0].cell.mission)}
        apart = [i for i in range(len(self.axes)) if not _changes_size(missions, i)]
        rivals: dict[Labels, list[Design]] = {}
        for labels, mission in missions.items():
            runs = self.cells[labels]
            times_s = [t for run in runs if (t := _time_to_goal_s(run, goal)) is not None]
            if len(times_s) == len(runs):
                power_mw = max(run.figures["mean_power_mw"] for run in runs)
                design = Design(labels, *_size(mission)[:2], max(times_s), power_mw)
                rivals.setdefault(tuple(labels[i] for i in apart), []).append(design)
        return [
            design
            for designs in rivals.values()
            for design in sorted(designs, key=lambda d: (d.satellites, d.time_s))
            if not any(_is_smaller(other, design) for other in designs)
        ]


def _size(mission: Mission) -> tuple[int, int, int]:
    stations = len(stations_of(mission.orbits)) if mission.ground_station else 0
    return mission.satellites, stations, mission.orbits.planes


def _changes_size(missions: dict[Labels, Mission], axis: int) -> bool:
    seen: dict[Labels, tuple[int, int, int]] = {}
    return any(
        seen.setdefault(labels[:axis] + labels[axis + 1 :], _size(mission)) != _size(mission)
        for labels, mission in missions.items()
    )


def _is_smaller(one: Design, other: Design) -> bool:
    gaps = other.satellites - one.satellites, other.stations - one.stations
    return min(gaps) >= 0 and max(gaps) > 0


def _time_to_goal_s(run: Run, goal: Goal) -> float | None:
    """When the run reached the accuracy, or else its last round. None if it misses the goal."""
    figures = run.figures
    if "mean_power_mw" not in figures or figures.get("contributors", 0) < (goal.contributors or 0):
        return None
    if goal.power_mw and figures["mean_power_mw"] > goal.power_mw:
        return None
    if goal.accuracy:
        points = (p for p in (*run.history, figures) if (p["accuracy"] or 0) >= goal.accuracy)
    else:
        points = (p for p in (figures,) if p.get("finished", True))
    time_s: float | None = next((point["mission_time_s"] for point in points), None)
    is_late = time_s is not None and goal.deadline_h and time_s > goal.deadline_h * 3600
    return None if is_late else time_s
