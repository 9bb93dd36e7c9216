"""The report's plots, in plotly's JSON form."""

from itertools import cycle
from typing import Any, NamedTuple

from flycube_tools.mission import Mission
from flycube_tools.result import RunResult
from flycube_tools.spans import Spans, merge, total_s

Figure = dict[str, Any]

#: The timeline joins spans closer than one of this many parts of the mission: under a pixel.
TIMELINE_PARTS = 2000

# The Okabe-Ito colours, which readers with any common colour blindness can tell apart.
_BLUE, _ORANGE, _RED = "#0072b2", "#e69f00", "#d55e00"
_ACTIVITY_COLOURS = (_ORANGE, "#009e73", "#cc79a7", _RED, "#56b4e9", "#000000")
_MODES = {
    "idle": ("Idle", "#c3cad4"),
    "tx": ("Transmitting", _BLUE),
    "training": ("Computing", _ORANGE),
    "training-tx": ("Both", _RED),
}


class _TimeUnit(NamedTuple):
    name: str
    length_s: float


def figures(result: RunResult) -> dict[str, Figure]:
    units = (_TimeUnit("h", 3600), _TimeUnit("min", 60))
    unit = next((u for u in units if result.mission_time_s >= 3 * u.length_s), _TimeUnit("s", 1))
    return {
        "accuracy": _accuracy(result, unit),
        "timeline": _timeline(result, unit),
        "bytes": _bytes(result),
        "energy": _energy(result),
    }


def node_label(mission: Mission, node_id: int) -> str:
    return f"{'Satellite' if node_id in mission.satellite_ids else 'Station'} {node_id}"


def _accuracy(result: RunResult, unit: _TimeUnit) -> Figure:
    rounds = result.logbook.rounds
    curve = {
        "type": "scatter",
        "mode": "lines+markers" if len(rounds) <= 100 else "lines",
        "x": [closed.mission_time_s / unit.length_s for closed in rounds],
        "y": [closed.accuracy for closed in rounds],
        "customdata": [[closed.number, closed.bytes_on_air] for closed in rounds],
        "hovertemplate": f"Round %{{customdata[0]}}: %{{y:.1%}} at %{{x:.1f}} {unit.name}<br>"
        "%{customdata[1]:,} B on air<extra></extra>",
        "line": {"color": _BLUE},
        "cliponaxis": False,
    }
    return _figure(
        [curve], 320, xaxis=_time_axis(result, unit), yaxis={"tickformat": ".0%", "range": [0, 1]}
    )


def _timeline(result: RunResult, unit: _TimeUnit) -> Figure:
    nodes = result.mission.node_ids

    def lane(name: str, colour: str, offset: float, by_node: list[Spans]) -> Figure:
        bars = [
            (node_label(result.mission, node_id), start, end)
            for node_id, spans in zip(nodes, by_node, strict=True)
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
            "offset": offset,
            "width": 0.36,
            # The outline keeps a lone acknowledgement visible.
            "marker": {"color": colour, "line": {"color": colour, "width": 0.3}},
            "hovertemplate": f"%{{base:.2f}} to %{{x:.2f}} {unit.name}",
        }

    def busy_s(activity: str) -> float:
        return sum(total_s(result.computing(node_id, activity)) for node_id in nodes)

    activities = sorted({name for _, name in result.logbook.computing})
    lanes = [lane("transmit", _BLUE, -0.38, [result.sending(node_id) for node_id in nodes])]
    lanes += [
        lane(activity, colour, 0.02, [result.computing(node_id, activity) for node_id in nodes])
        for activity, colour in zip(
            sorted(activities, key=busy_s, reverse=True), cycle(_ACTIVITY_COLOURS)
        )
    ]
    return _figure(
        lanes,
        110 + 46 * len(nodes),
        barmode="overlay",
        showlegend=True,
        xaxis=_time_axis(result, unit),
        yaxis={
            "categoryarray": [node_label(result.mission, node_id) for node_id in nodes],
            "autorange": "reversed",
        },
    )


def _bytes(result: RunResult) -> Figure:
    nodes = result.mission.node_ids
    bars = {
        "type": "bar",
        "x": [node_label(result.mission, node_id) for node_id in nodes],
        "y": [result.logbook.bytes_by_node[node_id] for node_id in nodes],
        "marker": {"color": _BLUE},
        "hovertemplate": "%{y:,} B<extra></extra>",
    }
    return _figure([bars], 290, yaxis={"tickformat": "~s", "ticksuffix": "B"})


def _energy(result: RunResult) -> Figure:
    by_node = result.energy_by_mode_wh
    stacks = [
        {
            "type": "bar",
            "name": name,
            "x": [node_label(result.mission, node_id) for node_id in by_node],
            "y": [modes[mode] for modes in by_node.values()],
            "marker": {"color": colour},
            "hovertemplate": "%{y:.3~s}Wh",
        }
        for mode, (name, colour) in _MODES.items()
    ]
    return _figure(stacks, 290, barmode="stack", yaxis={"tickformat": "~s", "ticksuffix": "Wh"})


def _time_axis(result: RunResult, unit: _TimeUnit) -> Figure:
    return {
        "title": {"text": f"Mission time ({unit.name})"},
        "range": [0, result.mission_time_s / unit.length_s],
        "showgrid": True,
    }


def _figure(traces: list[Figure], height_px: int, **layout: Any) -> Figure:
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
