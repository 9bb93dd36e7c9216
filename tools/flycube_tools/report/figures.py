"""The report's plots, in plotly's JSON form."""

from itertools import cycle

import numpy as np

from flycube_tools.mission import Mission
from flycube_tools.report.orbit_figures import orbit_figures
from flycube_tools.report.style import (
    BLUE,
    ORANGE,
    PALETTE,
    RED,
    Figure,
    TimeUnit,
    figure,
    span_bars,
    time_axis,
    time_unit,
    timeline,
)
from flycube_tools.result import RunResult
from flycube_tools.spans import Spans, total_s

_MODES = {
    "idle": ("Idle", "#c3cad4"),
    "tx": ("Transmitting", BLUE),
    "training": ("Computing", ORANGE),
    "training-tx": ("Both", RED),
}


def figures(result: RunResult) -> dict[str, Figure]:
    unit = time_unit(result.mission_time_s)
    return (
        ({} if result.accuracy is None else {"accuracy": _accuracy(result, unit)})
        | {
            "timeline": _timeline(result, unit),
            "durations": _durations(result),
            "bytes": _bytes(result),
            "energy": _energy(result),
        }
        | orbit_figures(result, unit)
        | ({"charge": _charge(result, unit)} if result.logbook.batteries else {})
    )


def node_label(mission: Mission, node_id: int) -> str:
    return f"{'Satellite' if node_id in mission.satellite_ids else 'Station'} {node_id}"


def _accuracy(result: RunResult, unit: TimeUnit) -> Figure:
    rounds = result.logbook.rounds
    curve = {
        "type": "scatter",
        "mode": "lines+markers" if len(rounds) <= 100 else "lines",
        "x": [closed.mission_time_s / unit.length_s for closed in rounds],
        "y": [closed.accuracy for closed in rounds],
        "customdata": [[closed.number, closed.bytes_on_air] for closed in rounds],
        "hovertemplate": f"Round %{{customdata[0]}}: %{{y:.1%}} at %{{x:.1f}} {unit.name}<br>"
        "%{customdata[1]:,} B on air<extra></extra>",
        "line": {"color": BLUE},
        "cliponaxis": False,
    }
    return figure(
        [curve], 320, xaxis=time_axis(result, unit), yaxis={"tickformat": ".0%", "range": [0, 1]}
    )


def _charge(result: RunResult, unit: TimeUnit) -> Figure:
    floor = result.mission.power.charge_floor
    curves = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": node_label(result.mission, node_id),
            "x": [round(time_s / unit.length_s, 4) for time_s, _ in battery.curve],
            "y": [round(charge, 4) for _, charge in battery.curve],
            "line": {"color": colour},
        }
        for (node_id, battery), colour in zip(result.logbook.batteries.items(), cycle(PALETTE))
    ]
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": floor, "y1": floor}
    return figure(
        curves,
        320,
        xaxis=time_axis(result, unit),
        yaxis={"tickformat": ".0%", "range": [0, 1.02]},
        shapes=[line | {"line": {"color": RED, "dash": "dash", "width": 1}}],
    )


def _durations(result: RunResult) -> Figure:
    durations_s = np.diff([0.0, *sorted(result.logbook.closings_s)])
    unit = time_unit(float(durations_s.max(initial=0)))
    bars = {
        "type": "bar",
        "x0": 1,
        "y": (durations_s / unit.length_s).round(4).tolist(),
        "marker": {"color": BLUE},
        "hovertemplate": f"Round %{{x}}: %{{y:.1f}} {unit.name}<extra></extra>",
    }
    rounds = {"title": {"text": "Round"}} | ({"dtick": 1} if len(durations_s) < 12 else {})
    return figure([bars], 220, xaxis=rounds, yaxis={"ticksuffix": f" {unit.name}"})


def _timeline(result: RunResult, unit: TimeUnit) -> Figure:
    nodes = result.mission.node_ids
    labels = [node_label(result.mission, node_id) for node_id in nodes]

    def lane(name: str, colour: str, offset: float, by_node: list[Spans]) -> Figure:
        rows = dict(zip(labels, by_node, strict=True))
        return span_bars(name, colour, rows, result, unit) | {"offset": offset, "width": 0.36}

    def busy_s(activity: str) -> float:
        return sum(total_s(result.computing(node_id, activity)) for node_id in nodes)

    activities = sorted({name for _, name in result.logbook.computing})
    lanes = [lane("transmit", BLUE, -0.38, [result.sending(node_id) for node_id in nodes])]
    lanes += [
        lane(activity, colour, 0.02, [result.computing(node_id, activity) for node_id in nodes])
        for activity, colour in zip(
            sorted(activities, key=busy_s, reverse=True), cycle(PALETTE[1:])
        )
    ]
    return timeline(lanes, labels, max(18, min(46, 560 // len(nodes))), result, unit)


def _bytes(result: RunResult) -> Figure:
    nodes = result.mission.node_ids
    bars = {
        "type": "bar",
        "x": [node_label(result.mission, node_id) for node_id in nodes],
        "y": [result.logbook.bytes_by_node[node_id] for node_id in nodes],
        "marker": {"color": BLUE},
        "hovertemplate": "%{y:,} B<extra></extra>",
    }
    return figure([bars], 290, yaxis={"tickformat": "~s", "ticksuffix": "B"})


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
    return figure(stacks, 290, barmode="stack", yaxis={"tickformat": "~s", "ticksuffix": "Wh"})
