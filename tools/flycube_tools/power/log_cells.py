"""Numbers and timestamps, as instruments and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from unicodedata import normalize

_DAY_S = 86_400
_NO_READING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_STAMP = re.compile(
    r"(?:(?P<date>.*?\d)[ ,T_]+)??(?P<first>\d+):(?P<second>\d\d(?:[.,]\d+)?)"
    r"(?::(?P<third>\d\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_DATE_FORMS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
)


def number(cell: str, decimal_mark: str) -> float:
    """NaN for a cell that says it has no reading. Raises ValueError, as all here do."""
    cell = " ".join(normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").split())
    if cell.lower() in _NO_READING:
        return math.nan
    digits = cell
    if grouped := _GROUPED[decimal_mark].fullmatch(cell):
        digits = cell.replace(grouped[1][0], "")
    with suppress(ValueError):
        if math.isfinite(value := float(digits.replace(decimal_mark, "."))):
            return value
    raise ValueError(f"{cell[:40]!r} is not a number")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """Settled by the first cell that can be read in one way only."""
    unsure = ""
    for cell in (normalize("NFKC", cell).strip() for cell in cells):
        if not (last_mark := re.fullmatch(r"[-+]?[\d.,' ]*([.,])\d+([eE][-+]?\d+)?", cell)):
            continue
        if not re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,]\d{3})", cell):
            if cell.count(last_mark[1]) == 1:
                return last_mark[1]
        elif last_mark[1] == ",":
            unsure = cell
    if unsure and delimiter != ";":
        raise ValueError(
            f"the comma in {unsure!r} could mark decimals or thousands. Save the numbers with "
            "decimal points and no thousands separator"
        )
    return "," if unsure else "."


class Clock:
    """Reads a log's timestamps in order, as seconds from any fixed moment."""

    def __init__(self) -> None:
        self._days: dict[str, int] = {}
        self._day = 0
        self._last_s = 0.0

    def seconds(self, cell: str) -> float:
        stamp = _STAMP.fullmatch(" ".join(cell.upper().split()))
        if not stamp:
            raise ValueError(f"{cell[:40]!r} is not a time such as 2024-05-09T12:00:00.5")
        time_s = _time_of_day_s(stamp)
        if stamp["date"]:
            self._turn_to(stamp["date"])
        elif self._last_s - time_s > _DAY_S / 2:
            self._day += 1
        self._last_s = time_s
        return self._day * _DAY_S + time_s

    def _turn_to(self, text: str) -> None:
        """Only steps matter, so 01/02 may stay ambiguous: the order that steps least is taken."""
        days = _day_numbers(text)
        if self._days:
            steps = [days[form] - self._days[form] for form in days if form in self._days]
            if not steps:
                raise ValueError(f"the date {text!r} is not written like the one before it")
            self._day += min(steps, key=abs)
        else:
            self._day = next(iter(days.values()))
        self._days = days


def _time_of_day_s(stamp: re.Match[str]) -> float:
    first, second = int(stamp["first"]), float(stamp["second"].replace(",", "."))
    if not (stamp["third"] or stamp["date"] or stamp["half"]):
        if stamp["second"].isdigit():
            raise ValueError(f"{stamp[0]!r} could be hours or minutes. Write it as HH:MM:SS")
        return first * 60 + second
    if stamp["half"]:
        first = first % 12 + 12 * (stamp["half"] == "PM")
    zone_s = int(stamp["hours"] or 0) * 3600 + int(stamp["minutes"] or 0) * 60
    local_s = first * 3600 + second * 60 + float((stamp["third"] or "0").replace(",", "."))
    return local_s + (zone_s if stamp["sign"] == "-" else -zone_s)


@lru_cache(maxsize=16)
def _day_numbers(text: str) -> dict[str, int]:
    """Days since 1970, by each form that fits."""
    words, days = " ".join(re.findall(r"[A-Z]+|\d+", text)), {}
    for form in _DATE_FORMS:
        with suppress(ValueError):
            days[form] = (datetime.strptime(words, form).date() - date(1970, 1, 1)).days
    if not days:
        raise ValueError(f"{text[:40]!r} is not a date such as 2024-05-09")
    return days
