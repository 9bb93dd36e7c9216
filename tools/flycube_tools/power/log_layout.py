"""Works out from a power log's first lines how the rest is to be read."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from flycube_tools.power import log_cells, log_columns, log_format
from flycube_tools.power.log_columns import SECONDS_IN, Channel, Column

AUTHORS_INTERVAL_S = 1.9
_AUTHORS_CHANNELS = {"server": Channel((0,), 1.0), "client": Channel((1,), 1.0)}
_AUTHORS_NOTE = (
    "After its first row, the FLyCube authors' logger sums 19 samples and divides by 20, so it "
    "reads 5% low; it also takes the supply to be 5 V. Nothing here is corrected for either."
)
_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 100
_NUMERAL = re.compile(r"\s*[-+\u2212]?[.,]?\d[\d.,\uff0e'\s]*([eE][-+]?\d+)?\s*")


@dataclass
class Layout:
    delimiter: str
    #: How many lines stand above the readings.
    header_lines: int
    width: int
    channels: dict[str, Channel]
    time_places: tuple[int, ...] = ()
    #: None for timestamps.
    time_unit_s: float | None = None
    #: In place of a time column.
    interval_s: float | None = None
    sequence_place: int | None = None
    decimal_mark: str = "."
    #: Only our own logs say.
    fidelity: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def rows_are_means(self) -> bool:
        """Each of the interval that ends at its time. Other rows are samples of an instant."""
        return self.fidelity is not None or self.interval_s is not None

    @property
    def reading_places(self) -> list[int]:
        return sorted({place for channel in self.channels.values() for place in channel.places})


def find_layout(lines: Sequence[str], interval_s: float | None, time_unit: str | None) -> Layout:
    """Raises ValueError, with the end of a sentence that says what is wrong."""
    fidelity = _our_fidelity(lines)
    tables = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
    headed = _headed(tables)
    layout, found = headed or (_authors(tables, lines, interval_s), [])
    rows = [
        row
        for row in tables[layout.delimiter][layout.header_lines :]
        if len(row) > layout.reading_places[-1]
    ]
    times = log_columns.time_columns(found)
    places = [*layout.reading_places, *(column.place for column in times if column.unit)]
    layout.decimal_mark = log_cells.decimal_mark(
        (cell for row in rows for place in places for cell in row[place : place + 1]),
        layout.delimiter,
    )
    if times:
        if interval_s is not None:
            raise ValueError("it has a time column, so --interval does not apply")
        _read_time_from(times, rows, layout, time_unit)
    elif interval_s is None and list(layout.channels) != list(_AUTHORS_CHANNELS):
        raise ValueError("no column is a time, such as time_s. Add one, or give --interval")
    else:
        layout.interval_s = interval_s or AUTHORS_INTERVAL_S
        layout.notes.append(f"With no times in the log, a row counts for {layout.interval_s:g} s.")
    if fidelity:
        headings = [cell.strip() for cell in tables[layout.delimiter][layout.header_lines - 1]]
        for column in found:
            if column.name.lower() == log_format.SEQUENCE_COLUMN:
                layout.sequence_place = column.place
        layout.fidelity = fidelity
        layout.channels = {
            headings[channel.places[0]].rpartition("_")[0] or name: channel
            for name, channel in layout.channels.items()
        }
    return layout


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _our_fidelity(lines: Sequence[str]) -> str | None:
    for line in lines[:_MAX_TITLE_LINES]:
        if signed := re.search(rf"{log_format.SIGNATURE} (\d+)(?: fidelity=(\w+))?", line, re.I):
            if int(signed[1]) > log_format.VERSION:
                raise ValueError(
                    f"it has format {signed[1]}; this release reads {log_format.VERSION}. "
                    "Upgrade FLyCube"
                )
            return (signed[2] or "unknown").lower()
    return None


def _headed(tables: dict[str, list[list[str]]]) -> tuple[Layout, list[Column]] | None:
    """The best row that names a channel and has numbers below it, perhaps after a row of units."""
    candidates = []
    for delimiter, rows in tables.items():
        filled = [(at, row) for at, row in enumerate(rows) if "".join(row).strip()]
        for index, (at, headings) in enumerate(filled[:_MAX_TITLE_LINES]):
            below = filled[index + 1 : index + 21]
            if any(map(_NUMERAL.fullmatch, headings)) or not below:
                continue
            if not re.search(r"\d", "".join(below[0][1])) and len(below[0][1]) == len(headings):
                units = log_columns.columns(below[0][1])
                if any(unit.unit for unit in units) and not any(
                    unit.unit and unit.words for unit in units
                ):
                    at, cells = below[0]
                    headings = [" ".join(pair) for pair in zip(headings, cells, strict=True)]
            found = log_columns.columns(headings)
            channels = log_columns.channels(found)
            layout = Layout(delimiter, at + 1, len(headings), channels)
            if channels and any(
                _NUMERAL.fullmatch(cell)
                for _, row in below
                for place in layout.reading_places
                for cell in row[place : place + 1]
            ):
                rank = bool(log_columns.time_columns(found)), delimiter != " ", len(channels)
                candidates.append(((*rank, len(headings), -index), layout, found))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def _authors(
    tables: dict[str, list[list[str]]], lines: Sequence[str], interval_s: float | None
) -> Layout:
    announced = any(re.search("Found (Client|Server) INA260", line, re.I) for line in lines)
    for delimiter in ";\t,":
        rows = tables[delimiter]
        pairs = [
            at
            for at, row in enumerate(rows)
            if len(row) >= 2 and all(map(_NUMERAL.fullmatch, row[:2])) and not any(row[2:])
        ]
        if not pairs:
            continue
        if not announced:
            if any(len(row) >= 2 and all(row[:2]) for row in rows[: pairs[0]]):
                break  # A header, but one without units.
            firsts = [float(re.sub(r"[^\d]", "", rows[at][0]) or 0) for at in pairs]
            if interval_s is None and len(firsts) > 2 and all(a < b for a, b in pairwise(firsts)):
                raise ValueError(
                    "it has no header, and its first column rises like a time. Add a header such "
                    "as time_s,power_mw, or give --interval if both columns are mW"
                )
        return Layout(delimiter, pairs[0], 2, _AUTHORS_CHANNELS, notes=[_AUTHORS_NOTE])
    raise ValueError(
        "it has no readings under a header with units. It needs a time and a power, as in "
        "time_s,power_mw, or a time, a voltage and a current, as in Time (s),V (V),I (mA)"
    )


def _read_time_from(
    times: list[Column], rows: list[list[str]], layout: Layout, time_unit: str | None
) -> None:
    column = times[-1]
    cells = [
        cell for row in rows for cell in row[column.place :][:1] if re.match(r"\s*[-+.]?\d", cell)
    ]
    if not cells or ":" in cells[0]:
        layout.time_places = tuple(column.place for column in times)
        return
    layout.time_places = (column.place,)
    if unit := time_unit or column.unit:
        layout.time_unit_s = SECONDS_IN[unit]
        return
    if layout.delimiter == ";" and any("," in cell for cell in cells):
        layout.decimal_mark = ","
    values = [log_cells.number(cell, layout.decimal_mark) for cell in cells[:20]]
    for unit in ("s", "ms", "us", "ns"):
        if 1e9 <= values[0] * SECONDS_IN[unit] < 4e9:  # Since 1970, and in this century.
            layout.time_unit_s = SECONDS_IN[unit]
            return
    step = median([abs(b - a) for a, b in pairwise(values)] or [1])
    like_spreadsheet_days = 36_500 < values[0] < 73_000 and step < 0.001
    if step >= 10 or like_spreadsheet_days:
        raise ValueError(
            f"its time column has no unit, and steps by {step:g}. Give --time-unit, one of "
            f"{', '.join(SECONDS_IN)}"
        )
    layout.time_unit_s = 1.0
    layout.notes.append("The time column has no unit, so it is read as seconds: see --time-unit.")
