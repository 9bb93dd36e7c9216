"""The plots of a mission in orbit: its contacts and its ground tracks."""

import html
import math
from collections import defaultdict
from itertools import cycle

import numpy as np
from plotly.colors import sample_colorscale

from flycube_payload.orbits.earth import FLATTENING
from flycube_payload.orbits.sky import Sky
from flycube_payload.orbits.world import World
from flycube_payload.plan import GROUND_ID
from flycube_tools.report.style import PALETTE, Figure, TimeUnit, figure, span_bars, timeline
from flycube_tools.result import RunResult
from flycube_tools.spans import as_spans

#: Beyond so many rows of one kind, they are drawn as one.
_MAX_ROWS = 100
#: Beyond so many satellites, only their dots are drawn, and one track for each plane.
_MAX_TRACKS = 100
_TRACK_POINTS = 120
_GROUND, _IN_PLANE, _BETWEEN = "Stations and any satellite", "Within any plane", "Any other link"


def orbit_figures(result: RunResult, unit: TimeUnit) -> dict[str, Figure]:
    world = result.world
    if world is None or world.settings.profile == "optical":
        return {}
    plots = {"contacts": _contacts(result, world, unit)}
    if world.sky:
        plots["tracks"] = _tracks(world, world.sky, result.mission_time_s)
    return plots


def _row_labels(world: World) -> dict[tuple[int, int], str]:
    """Each pair's row, in the order in which the rows are drawn."""
    plane_of = {node: n for n, ring in enumerate(world.contacts.planes, 1) for node in ring}
    kinds: dict[str, dict[tuple[int, int], str]] = {_IN_PLANE: {}, _BETWEEN: {}, _GROUND: {}}

    def planes(pair: tuple[int, int]) -> list[int]:
        return sorted(plane_of.get(node, 0) for node in pair)

    pairs = sorted({contact[:2] for contact in world.contacts.contacts})
    for a, b in (pair for pair in pairs if pair[0] == GROUND_ID):
        kinds[_GROUND][a, b] = f"Stations and {b}"
    for a, b in sorted((pair for pair in pairs if pair[0] != GROUND_ID), key=planes):
        first, second = planes((a, b))
        if not plane_of:
            kinds[_BETWEEN][a, b] = f"Satellites {a} and {b}"
        elif first == second:
            kinds[_IN_PLANE][a, b] = f"Within plane {first}"
        else:
            kinds[_BETWEEN][a, b] = f"Planes {first} and {second}"
    labels: dict[tuple[int, int], str] = {}
    for name, rows in kinds.items():
        labels |= rows if len(set(rows.values())) <= _MAX_ROWS else dict.fromkeys(rows, name)
    return labels


def _contacts(result: RunResult, world: World, unit: TimeUnit) -> Figure:
    labels = _row_labels(world)
    by_rate: dict[float, dict[str, list[tuple[float, float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for a, b, start_s, end_s, bytes_per_s, _ in world.contacts.contacts:
        if start_s < result.mission_time_s:
            by_rate[bytes_per_s][labels[a, b]].append((start_s, end_s))
    colours = sample_colorscale("Blues", np.linspace(0.95, 0.3, len(by_rate))[::-1].tolist())
    # The fastest is drawn last, so it lies on top.
    traces = [
        span_bars(
            f"{rate:,.0f} B/s" if rate < math.inf else "In contact",
            colour,
            {label: as_spans(pairs, result.mission_time_s) for label, pairs in rows.items()},
            result,
            unit,
        )
        for (rate, rows), colour in zip(sorted(by_rate.items()), colours, strict=True)
    ]
    rows = list(dict.fromkeys(labels.values()))
    return timeline(traces, rows, 24 if len(rows) <= 20 else 16, result, unit)


def _tracks(world: World, sky: Sky, mission_time_s: float) -> Figure:
    period_s = (
        60 * math.tau / min(satellite.satrec.no_kozai for satellite in sky.ephemeris.satellites)
    )
    x, y, z = sky.positions_km(np.linspace(0, min(mission_time_s, period_s), _TRACK_POINTS))
    lon = np.degrees(np.arctan2(y, x)).round(1)
    lat = np.degrees(np.arctan2(z, np.hypot(x, y) * (1 - FLATTENING) ** 2)).round(1)
    planes = world.contacts.planes
    is_few = len(sky.names) <= _MAX_TRACKS
    tracks, dots = [], []
    for number, (ring, colour) in enumerate(zip(planes, cycle(PALETTE)), 1):
        rows = np.array(ring) - 1
        points: list[tuple[float | None, float | None]] = []
        for row in rows if is_few else rows[:1]:
            # Lift the pen at the map's edge and over a pole.
            jumps = np.flatnonzero(np.abs(np.diff(lon[row])) > 90) + 1
            for piece in np.split(np.c_[lon[row], lat[row]], jumps):
                points += [*piece.tolist(), (None, None)]
        shared = {"type": "scatter", "legendgroup": str(number), "name": f"Plane {number}"}
        tracks.append(
            shared
            | dict(zip("xy", zip(*points, strict=True), strict=True))
            | {"mode": "lines", "line": {"color": colour, "width": 1}, "opacity": 0.4}
            | {"hoverinfo": "skip", "showlegend": False}
        )
        dots.append(
            shared
            | _marks(lon[rows, 0].tolist(), lat[rows, 0].tolist(), [sky.names[r] for r in rows])
            | {
                "text": list(map(str, ring)) if is_few else [],
                "marker": {"color": colour, "size": 8},
            }
            | {"showlegend": len(planes) <= len(PALETTE)}
        )
    names = [station.name for station in sky.stations]
    stations = _marks(
        [(station.lon + 180) % 360 - 180 for station in sky.stations],
        [station.lat for station in sky.stations],
        names,
    ) | {"name": "Stations", "marker": {"color": "#1c2430", "size": 11, "symbol": "triangle-up"}}
    graticule = {"dtick": 30, "ticksuffix": "°", "showgrid": True, "constrain": "domain"}
    return figure(
        [*tracks, *dots, stations],
        560,
        xaxis=graticule | {"range": [-180, 180], "title": {"text": "Longitude"}},
        yaxis=graticule | {"range": [-90, 90], "title": {"text": "Latitude"}, "scaleanchor": "x"},
    )


def _marks(lons: list[float], lats: list[float], names: list[str]) -> Figure:
    # Plotly reads tags in its text.
    texts = [html.escape(name, quote=False) for name in names]
    return {
        "type": "scatter",
        "mode": "markers+text",
        "x": lons,
        "y": lats,
        "text": texts,
        "hovertext": texts,
        "hoverinfo": "text",
        "textposition": "top center",
        "textfont": {"size": 10},
        "cliponaxis": False,
    }
