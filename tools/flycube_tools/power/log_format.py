"""The power log's format: a signature line, then CSV with one triple of columns a channel."""

from collections.abc import Iterable

SIGNATURE = "# flycube-power-log"
VERSION = 1
#: The END of the interval that the row averages.
TIME_COLUMN = "time_s"
#: Goes up by one a row; a jump is a gap.
SEQUENCE_COLUMN = "sequence"
CHANNEL_UNITS = ("v", "ma", "mw")


def header(channels: Iterable[str], fidelity: str) -> str:
    triples = [f"{name}_{unit}" for name in channels for unit in CHANNEL_UNITS]
    columns = ",".join([TIME_COLUMN, SEQUENCE_COLUMN, *triples])
    return f"{SIGNATURE} {VERSION} fidelity={fidelity}\n{columns}\n"
