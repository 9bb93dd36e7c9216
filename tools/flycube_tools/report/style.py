"""What the report's plots share: colours, the time axis and the layout."""

from typing import Any, NamedTuple

from flycube_tools.result import RunResult
from flycube_tools.spans import Spans, merge

Figure = dict[str, Any]

#: The timeline joins spans closer than one of this many parts of the mission: under a pixel.
TIMELINE_PARTS = 2000

# The Okabe-Ito colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, RED = "#0072b2", "#e69f00", "#d55e00"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", RED, "#56b4e9", "#000000")


class TimeUnit(NamedTuple):
    name: str
    length_s: float


def time_unit(span_s: float) -> TimeUnit:
    units = (TimeUnit("h", 3600), TimeUnit("min", 60))
    return next((u for u in units if span_s >= 3 * u.length_s), TimeUnit("s", 1))


def span_bars(
    name: str, colour: str, rows: dict[str, Spans], result: RunResult, unit: TimeUnit
) -> Figure:
    """One trace of a timeline, with a row for each label."""
    bars = [
        (label, start, end)
        for label, spans in rows.items()
        for start, end in (
            merge(spans, result.mission_time_s / TIMELINE_PARTS) / unit.length_s
        ).tolist()
    ]
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "y": [label for label, _, _ in bars],
        "base": [round(start, 5) for _, start, _ in bars],
        "x": [round(end - start, 5) for _, start, end in bars],
        # The outline keeps a lone acknowledgement visible.
        "marker": {"color": colour, "line": {"color": colour, "width": 0.3}},
        "hovertemplate": f"%{{base:.2f}} to %{{x:.2f}} {unit.name}",
    }


def timeline(
    traces: list[Figure], labels: list[str], row_px: int, result: RunResult, unit: TimeUnit
) -> Figure:
    rows = {
        "type": "category",
        "categoryarray": labels,
        "range": [len(labels) - 0.5, -0.5],
        "dtick": 1,
    }
    return figure(
        traces,
        110 + row_px * len(labels),
        barmode="overlay",
        showlegend=True,
        xaxis=time_axis(result, unit),
        yaxis=rows,
    )


def time_axis(result: RunResult, unit: TimeUnit) -> Figure:
    return {
        "title": {"text": f"Mission time ({unit.name})"},
        "range": [0, result.mission_time_s / unit.length_s],
        "showgrid": True,
    }


def figure(traces: list[Figure], height_px: int, **layout: Any) -> Figure:
    style = {"automargin": True, "gridcolor": "#e6e9ee", "zeroline": False, "ticklabelstandoff": 6}
    layout["xaxis"] = style | {"showgrid": False} | layout.get("xaxis", {})
    layout["yaxis"] = style | layout.get("yaxis", {})
    common = {
        "height": height_px,
        "margin": {"l": 84, "r": 16, "t": 32, "b": 24},
        "font": {"family": "system-ui, sans-serif", "color": "#1c2430"},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
    }
    return {"data": traces, "layout": common | layout}
