"""The least and greatest of each value in buckets of time, so that a long plot reads little.

A bucket is one array row: its number, each value's low, then each value's high negated, so
that one minimum merges both. A database row is a tile of consecutive buckets.
"""

import sqlite3

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

WIDTHS_S = (2**10, 2**14, 2**18)
_TILE_BUCKETS = 128


def run_starts(keys: Floats) -> NDArray[np.intp]:
    """Where each run of equal keys begins."""
    return np.concatenate(([0], (keys[1:] != keys[:-1]).nonzero()[0] + 1))


def _merged(buckets: Floats) -> Floats:
    buckets = buckets[buckets[:, 0].argsort(kind="stable")]
    return np.fmin.reduceat(buckets, run_starts(buckets[:, 0]))


def add(db: sqlite3.Connection, stream: int, utc_s: Floats, values: Floats) -> None:
    """Fold in samples, a row each. Their order does not matter, and neither do repeats."""
    buckets, finer_s = np.column_stack((utc_s, values, -values)), 1
    for width_s in WIDTHS_S:
        buckets[:, 0] = np.floor(buckets[:, 0] / (width_s // finer_s))
        buckets, finer_s = _merged(buckets), width_s
        starts = run_starts(np.floor(buckets[:, 0] / _TILE_BUCKETS)).tolist()
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            _add_to_tile(db, stream, width_s, buckets[start:end])


def _add_to_tile(db: sqlite3.Connection, stream: int, width_s: int, buckets: Floats) -> None:
    key = (stream, width_s, int(buckets[0, 0]) // _TILE_BUCKETS)
    query = "SELECT data FROM rollups WHERE stream = ? AND width_s = ? AND tile = ?"
    if held := db.execute(query, key).fetchone():
        earlier = np.frombuffer(held[0], "<f8").reshape(-1, buckets.shape[1])
        buckets = _merged(np.concatenate((earlier, buckets)))
    db.execute("REPLACE INTO rollups VALUES (?, ?, ?, ?)", (*key, buckets.astype("<f8").tobytes()))


def read(
    db: sqlite3.Connection,
    stream: int,
    width_s: int,
    column: int,
    columns: int,
    start_s: float,
    end_s: float,
) -> Floats:
    """Rows of (time, low, high) for the buckets that touch a span."""
    first, last = start_s // width_s, end_s // width_s
    tiles = db.execute(
        "SELECT data FROM rollups WHERE stream = ? AND width_s = ? AND tile BETWEEN ? AND ?",
        (stream, width_s, first // _TILE_BUCKETS, last // _TILE_BUCKETS),
    )
    wanted = [0, 1 + column, 1 + columns + column]
    parts = [
        np.frombuffer(data, "<f8").reshape(-1, 1 + 2 * columns)[:, wanted] for (data,) in tiles
    ]
    rows: Floats = np.concatenate([np.empty((0, 3)), *parts])
    rows = rows[(rows[:, 0] >= first) & (rows[:, 0] <= last)]
    rows[:, 0] = ((rows[:, 0] + 0.5) * width_s).clip(start_s, end_s)
    rows[:, 2] *= -1
    return rows
