"""One value over a span, thinned for a plot without losing a spike."""

import sqlite3

import msgpack
import numpy as np

from flycube_ground.archive import rollups
from flycube_ground.archive.samples import Stream, rows_between
from flycube_ground.views import Series

_EXTENT = """SELECT
    (SELECT min(utc_s) FROM samples WHERE stream = :id AND utc_s BETWEEN :start AND :end),
    (SELECT max(utc_s) FROM samples WHERE stream = :id AND utc_s BETWEEN :start AND :end)"""


def series(
    db: sqlite3.Connection,
    streams: list[Stream],
    name: str,
    start_s: float,
    end_s: float,
    points: int,
) -> Series:
    streams = [stream for stream in streams if name in stream.numeric]
    ends_s = [
        utc_s
        for stream in streams
        for utc_s in db.execute(
            _EXTENT, {"id": stream.id, "start": start_s, "end": end_s}
        ).fetchone()
        if utc_s is not None
    ]
    if not ends_s:
        return Series(utc_s=[], low=[], high=[])
    start_s, end_s = min(ends_s), max(ends_s)
    point_s = (end_s - start_s) / points
    rows = np.concatenate([_read(db, stream, name, start_s, end_s, point_s) for stream in streams])
    rows = rows[np.isfinite(rows).all(axis=1)]
    utc_s, low, high = rows[rows[:, 0].argsort(kind="stable")].T
    if len(rows) > points:
        point = np.minimum((utc_s - start_s) // (point_s or 1), points - 1)
        starts = rollups.run_starts(point)
        utc_s = utc_s[starts]
        low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    return Series(utc_s=utc_s.tolist(), low=low.tolist(), high=high.tolist())


def _read(
    db: sqlite3.Connection, stream: Stream, name: str, start_s: float, end_s: float, point_s: float
) -> rollups.Floats:
    """Rows of (time, low, high), from the coarsest record that is as fine as a point."""
    if widths_s := [width_s for width_s in rollups.WIDTHS_S if width_s <= point_s]:
        column, columns = stream.numeric.index(name), len(stream.numeric)
        return rollups.read(db, stream.id, widths_s[-1], column, columns, start_s, end_s)
    place = stream.names.index(name)
    rows = rows_between(db, stream, start_s, end_s)
    pairs = [(utc_s, msgpack.unpackb(data)[place]) for utc_s, data in rows]
    return np.array(pairs, np.float64).reshape(-1, 2)[:, [0, 1, 1]]
