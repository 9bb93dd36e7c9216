"""A command's or a board setting's value, from the word that a person typed."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from flycube_bus.fields import Field
from flycube_payload.errors import InputError


def _parse_time(text: str) -> int:
    if text.lower() == "now":
        return round(time.time())
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{text!r} is not a time. Write now, or like 2027-03-01T12:00:00Z."
        ) from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def parse_value(field: Field, text: str) -> Any:
    value: Any = text.lower() if field.choices else text
    if not (field.is_text or field.choices):
        with suppress(ValueError):
            value = int(text)
        if field.name == "utc_s" and value is text:
            value = _parse_time(text)
    try:
        field.check(value)
    except ValueError as error:
        raise InputError(f"{error}, not {text!r}.") from None
    return value
