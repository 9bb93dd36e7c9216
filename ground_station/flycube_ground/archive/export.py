"""CSV, read through a connection of its own so that a long export holds up no writer."""

import csv
import io
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path

from flycube_ground.archive.samples import Stream, between
from flycube_ground.spreadsheet import as_text
from flycube_ground.views import Value

HEADERS = {
    "values": ("utc", "node_id", "name", "value"),
    "events": ("utc", "node_id", "kind", "text"),
    "frames": ("utc", "direction", "snr_db", "hex"),
}
_CHUNK_ROWS = 2000
_SPAN = "WHERE utc_s BETWEEN :start AND :end"
_QUERIES = {
    "events": f"SELECT * FROM events {_SPAN} AND (:node IS NULL OR node_id = :node)",
    # The prefix keeps a spreadsheet from reading a frame as a number.
    "frames": f"SELECT utc_s, direction, snr_db, '0x' || lower(hex(data)) FROM frames {_SPAN}",
}


def _iso(utc_s: float) -> str:
    return datetime.fromtimestamp(utc_s, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def csv_chunks(
    path: Path, table: str, streams: list[Stream], node_id: int | None, start_s: float, end_s: float
) -> Iterator[str]:
    # A web server takes each chunk on whichever thread is free.
    with closing(sqlite3.connect(path, check_same_thread=False)) as db:
        body: Iterator[Sequence[Value]]
        if table == "values":
            body = (
                (utc, node, *named)
                for utc_s, node, values in between(db, streams, start_s, end_s)
                for utc in [_iso(utc_s)]
                for named in values.items()
            )
        else:
            span = {"start": start_s, "end": end_s, "node": node_id}
            found = db.execute(f"{_QUERIES[table]} ORDER BY utc_s", span)
            body = ((_iso(utc_s), *cells) for utc_s, *cells in found)
        rows = chain([HEADERS[table]], body)
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            text = io.StringIO()
            csv.writer(text).writerows(
                [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in chunk
            )
            yield text.getvalue()
