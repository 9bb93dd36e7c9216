"""Telemetry, one row for each sample.

A transaction's samples are first kept in memory and appended to `journal` as one row, which is
cheap. They are filed in bulk, into `samples` and the rollups, when enough have gathered or
someone reads.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from itertools import repeat
from math import inf
from operator import itemgetter

import msgpack
import numpy as np

from flycube_ground.archive import rollups
from flycube_ground.views import Reading, Value

#: Larger is quicker overall, but holds up the writer for longer at a time.
MAX_ARRIVALS = 30_000

Row = tuple[Value, ...]


@dataclass
class Stream:
    """One satellite's samples that have the same names, with numbers in the same places."""

    id: int
    node_id: int
    names: tuple[str, ...]
    numeric: tuple[str, ...]
    newest_utc_s: float = -inf
    newest: Row = ()
    arrivals: list[tuple[float, Row]] = field(default_factory=list)


class Samples:
    """The caller holds the archive's lock, and a transaction for every change."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._pack = msgpack.Packer().pack
        self._by_shape: dict[tuple[object, ...], Stream] = {}
        self._by_id: dict[int, Stream] = {}
        self._by_node: dict[int, list[Stream]] = defaultdict(list)
        for stream_id, node_id, *lists in db.execute("SELECT * FROM streams"):
            names, numeric = (tuple(json.loads(text)) for text in lists)
            self._remember(Stream(stream_id, node_id, names, numeric))
        filed = """SELECT stream, utc_s, data FROM streams CROSS JOIN samples ON stream = id
            AND utc_s = (SELECT max(utc_s) FROM samples WHERE stream = id)"""
        for stream_id, utc_s, data in db.execute(filed):
            stream = self._by_id[stream_id]
            stream.newest_utc_s, stream.newest = utc_s, msgpack.unpackb(data, use_list=False)
        self._arrivals = 0
        self._unjournalled: list[tuple[int, float, Row]] = []
        for (data,) in db.execute("SELECT data FROM journal"):
            for stream_id, utc_s, row in msgpack.unpackb(data, use_list=False):
                self._arrive(self._by_id[stream_id], utc_s, row)

    def _remember(self, stream: Stream) -> Stream:
        self._by_id[stream.id] = stream
        self._by_node[stream.node_id].append(stream)
        return stream

    def _stream_for(self, node_id: int, values: Mapping[str, Value]) -> Stream:
        names = tuple(values)
        numeric = tuple(name for name in names if isinstance(values[name], int | float))
        for stream in self.streams(node_id):
            if (stream.names, stream.numeric) == (names, numeric):
                return stream
        row = self._db.execute(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?)",
            (node_id, json.dumps(names), json.dumps(numeric)),
        )
        return self._remember(Stream(row.lastrowid or 0, node_id, names, numeric))

    def streams(self, node_id: int | None) -> list[Stream]:
        return list(self._by_id.values()) if node_id is None else self._by_node.get(node_id, [])

    def add(self, utc_s: float, node_id: int, values: Mapping[str, Value]) -> None:
        row = tuple(values.values())
        shape = (node_id, *values, *map(type, row))
        stream = self._by_shape.get(shape)
        if stream is None:
            stream = self._by_shape[shape] = self._stream_for(node_id, values)
        self._arrive(stream, utc_s, row)
        self._unjournalled.append((stream.id, utc_s, row))
        if self._arrivals >= MAX_ARRIVALS:
            self.file_arrivals()

    def _arrive(self, stream: Stream, utc_s: float, row: Row) -> None:
        stream.arrivals.append((utc_s, row))
        self._arrivals += 1
        if utc_s >= stream.newest_utc_s:
            stream.newest_utc_s, stream.newest = utc_s, row

    def write_journal(self) -> None:
        """Call before each commit."""
        if self._unjournalled:
            self._db.execute("INSERT INTO journal VALUES (?)", (self._pack(self._unjournalled),))
            self._unjournalled = []

    def file_arrivals(self) -> None:
        if self._arrivals:
            for stream in self._by_id.values():
                if stream.arrivals:
                    self._file(stream)
            self._db.execute("DELETE FROM journal")
            self._arrivals, self._unjournalled = 0, []

    def _file(self, stream: Stream) -> None:
        times_s, rows = zip(*stream.arrivals, strict=True)
        stream.arrivals = []
        self._db.executemany(
            "INSERT OR IGNORE INTO samples VALUES (?, ?, ?)",
            # sqlite3 binds a bytearray without looking for an adapter, as it would for bytes.
            zip(repeat(stream.id), times_s, map(bytearray, map(self._pack, rows))),
        )
        if stream.numeric:
            numbers = itemgetter(*map(stream.names.index, stream.numeric))
            values = np.array(list(map(numbers, rows)), np.float64)
            rollups.add(self._db, stream.id, np.array(times_s), values)

    def latest(self, node_id: int) -> dict[str, Reading]:
        newest = {
            name: (value, stream.newest_utc_s)
            for stream in sorted(self.streams(node_id), key=lambda stream: stream.newest_utc_s)
            for name, value in zip(stream.names, stream.newest, strict=True)
        }
        return {name: Reading(value=value, utc_s=utc_s) for name, (value, utc_s) in newest.items()}

    def newest_number_utc_s(self, node_id: int, name: str) -> float:
        newest_s = -inf
        for stream in self.streams(node_id):
            if stream.newest_utc_s > newest_s and name in stream.numeric:
                newest_s = stream.newest_utc_s
        return newest_s

    def node_ids(self) -> list[int]:
        return sorted(self._by_node)


def between(
    db: sqlite3.Connection, streams: list[Stream], start_s: float, end_s: float
) -> Iterator[tuple[float, int, dict[str, Value]]]:
    """(time, node, values) of the filed samples, the oldest first."""

    def of(stream: Stream) -> Iterator[tuple[float, int, dict[str, Value]]]:
        for utc_s, data in rows_between(db, stream, start_s, end_s):
            yield utc_s, stream.node_id, dict(zip(stream.names, msgpack.unpackb(data), strict=True))

    return merge(*map(of, streams), key=itemgetter(0))


def rows_between(
    db: sqlite3.Connection, stream: Stream, start_s: float, end_s: float
) -> sqlite3.Cursor:
    return db.execute(
        "SELECT utc_s, data FROM samples WHERE stream = ? AND utc_s BETWEEN ? AND ? ORDER BY utc_s",
        (stream.id, start_s, end_s),
    )
