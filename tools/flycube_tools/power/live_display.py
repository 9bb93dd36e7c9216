"""What the logger reads just now, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table

from flycube_tools.power.readings import Row
from flycube_tools.power.recorder import Recorder
from flycube_tools.units import duration_text, energy_text

_LINE_EVERY_S = 10


def totals_table(recorder: Recorder) -> Table:
    title = f"{recorder.fidelity}: {duration_text(recorder.duration_s)}"
    columns = ("Channel", "V", "mA", "mW", "Mean mW", "Peak mW", "Energy")
    table = Table(*columns, title=f"{title}, {recorder.lost_rows} rows lost", box=None)
    for name, totals in recorder.totals.items():
        cell = totals.latest
        cells = [f"{cell.v:.3f}", f"{cell.ma:.1f}", f"{cell.mw:,.0f}"] if cell else ["failed"] * 3
        if totals.rows:
            cells += [f"{totals.sum_mw / totals.rows:,.1f}", f"{totals.peak_mw:,.0f}"]
            cells.append(energy_text(totals.energy_wh))
        table.add_row(name, *cells)
    return table


@contextmanager
def show_live(recorder: Recorder) -> Iterator[None]:
    """A table on a terminal; in a log, a line now and then."""
    console, due_s = Console(stderr=True), 0.0

    def line(row: Row) -> None:
        nonlocal due_s
        if row.time_s >= due_s:
            due_s += _LINE_EVERY_S
            cells = zip(recorder.totals, row.cells, strict=True)
            text = ", ".join(f"{name} {cell.mw:,.0f} mW" for name, cell in cells)
            console.out(f"{recorder.fidelity} {row.time_s:.0f} s: {text}", highlight=False)

    if not console.is_terminal:
        recorder.listeners.append(line)
        yield
        return
    with Live(
        get_renderable=lambda: totals_table(recorder) if recorder.rows else "Waiting for readings",
        console=console,
        transient=True,
    ):
        yield
