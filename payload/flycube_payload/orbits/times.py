"""Times as ISO 8601 text."""

import re
from datetime import UTC, datetime, timedelta

from flycube_payload.errors import InputError

_YEARS = range(1957, 2200)
_DAY_OF_YEAR = re.compile(r"\d{4}-\d{3}(?=T)")


def parse_utc(text: str) -> datetime:
    """A time with no zone is UTC. CCSDS's day-of-year form, 2024-130T08:00:00, is read too."""
    try:
        calendar_text = _DAY_OF_YEAR.sub(
            lambda day: datetime.strptime(day[0], "%Y-%j").date().isoformat(),
            text.strip().upper().removesuffix("UTC").strip(),
        )
        time = datetime.fromisoformat(calendar_text)
    except ValueError:
        raise InputError(f"{text!r} is not a time such as 2024-05-09T12:00:00Z.") from None
    if time.year not in _YEARS:
        raise InputError(f"{text!r} is outside the years {_YEARS[0]} to {_YEARS[-1]}.")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def utc_text(start: datetime, time_s: float) -> str:
    time = start.astimezone(UTC) + timedelta(seconds=round(time_s, 3))
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
