"""The plots of a sweep's report."""

from html import escape
from itertools import cycle
from typing import Any

from flycube_tools.report.style import PALETTE, Figure, figure
from flycube_tools.sweeps.analysis import Grid, Spread
from flycube_tools.sweeps.metrics import Metric, time_scale
from flycube_tools.sweeps.results import Run

COLOURS = (*PALETTE, "#8c8c8c")
_CURVE_POINTS = 40


def violins(grid: Grid, metric: Metric) -> Figure:
    """Every run's value, for each label of the first axis."""
    groups: dict[str, list[float]] = {}
    for labels, runs in grid.cells.items():
        values = (run.figures.get(metric.key) for run in runs)
        found = [float(f"{v / metric.unit:.5g}") for v in values if isinstance(v, int | float)]
        groups.setdefault(labels[0] if labels else "All runs", []).extend(found)
    traces = [
        {
            "type": "violin",
            "name": _plain(label),
            "x": values,
            "spanmode": "hard",
            "meanline": {"visible": True},
            "points": "all" if len(values) <= 12 else False,
            "pointpos": 0,
            "line": {"color": colour, "width": 1},
        }
        for (label, values), colour in zip(groups.items(), cycle(COLOURS))
    ]
    return figure(
        traces,
        110 + 44 * len(traces),
        showlegend=False,
        xaxis={"title": {"text": _plain(metric.title)}, "showgrid": True},
        yaxis={"type": "category", "autorange": "reversed"},
    )


def trend(rows: dict[str, dict[str, Spread]], along: str, metric: Metric) -> Figure:
    traces = [
        {
            "name": _plain(name),
            "x": list(map(_plain, row)),
            "y": [found.mean / metric.unit for found in row.values()],
            "error_y": {
                "array": [(found.high - found.mean) / metric.unit for found in row.values()],
                "arrayminus": [(found.mean - found.low) / metric.unit for found in row.values()],
                "visible": any(found.low < found.high for found in row.values()),
            },
            "mode": "lines+markers",
            "line": {"color": colour},
        }
        for (name, row), colour in zip(rows.items(), cycle(COLOURS))
    ]
    return figure(
        traces,
        340,
        showlegend=len(traces) > 1,
        xaxis={"title": {"text": _plain(along)}, "type": "category"},
        yaxis={"title": {"text": _plain(metric.title)}, "rangemode": "tozero"},
    )


def curves(runs: list[Run], trained: bool) -> dict[str, Any]:
    """Each run's thinned history, from which the page draws those that the reader picks."""
    unit, unit_s = time_scale(max(run.figures.get("mission_time_s", 0) for run in runs))
    titles = {"time": f"Mission time ({unit})", "round": "Round", "accuracy": "Accuracy (%)"}
    pairs = [("time", "accuracy"), ("round", "accuracy")] if trained else [("time", "round")]
    lines = []
    for run in runs:
        history = run.history
        points = history[:: -(len(history) // _CURVE_POINTS + 1)][::-1]
        lines.append(
            {
                "labels": list(run.cell.labels.values()),
                "time": [round(point["mission_time_s"] / unit_s, 3) for point in points],
                "round": [point["round"] for point in points],
                "accuracy": [p["accuracy"] and round(100 * p["accuracy"], 2) for p in points],
            }
        )
    panels = []
    for x, y in pairs:
        axes = {"xaxis": {"title": {"text": titles[x]}}, "yaxis": {"title": {"text": titles[y]}}}
        panels.append({"x": x, "y": y, "layout": figure([], 420, **axes)["layout"]})
    return {"lines": lines, "panels": panels, "colours": COLOURS}


def costs(runs: list[Run]) -> list[Figure]:
    """Accuracy against time, bytes and energy. Methods differ a thousandfold, so on log axes."""
    unit, unit_s = time_scale(max(run.figures.get("mission_time_s", 0) for run in runs))
    axes = (
        ("mission_time_s", f"Mission time ({unit})", unit_s),
        ("bytes_on_air", "Data on air (MB)", 1e6),
        ("energy_wh", "Energy of a satellite (Wh)", 1),
    )
    names = [_plain(", ".join(run.cell.labels.values())) for run in runs]
    distinct = list(dict.fromkeys(names))

    def trace(number: int, key: str, scale: float) -> Figure:
        run, name = runs[number], names[number]
        scored = (p for p in (*run.history, run.outcome.summary) if p.get("accuracy") is not None)
        points = [point for point in scored if point[key] > 0]
        lap, colour = divmod(distinct.index(name), len(COLOURS))
        return {
            "name": name,
            "legendgroup": name,
            "showlegend": names.index(name) == number,
            "x": [point[key] / scale for point in points],
            "y": [round(100 * point["accuracy"], 2) for point in points],
            "mode": "lines+markers",
            "line": {"color": COLOURS[colour], "dash": "dot" if lap % 2 else "solid"},
            "marker": {
                "size": [4] * (len(points) - 1) + [11],
                "symbol": "diamond" if lap % 2 else "circle",
                "opacity": 1,
            },
        }

    return [
        figure(
            [trace(number, key, scale) for number in range(len(runs))],
            460,
            showlegend=True,
            xaxis={
                "title": {"text": title},
                "type": "log",
                "showgrid": True,
                "minorloglabels": "complete",
            },
            yaxis={"title": {"text": "Accuracy (%)"}},
        )
        for key, title, scale in axes
    ]


def _plain(text: str) -> str:
    """Plotly reads some HTML in its labels."""
    return escape(text, quote=False)
