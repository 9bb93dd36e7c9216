"""Our own contact plan file: made on the ground, and flown with no orbit computed on board."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.contacts import Contact
from flycube_payload.errors import InputError, refuse_newer

FORMAT_VERSION = 1

_Seconds = Annotated[float, Field(ge=0)]
_Rate = Annotated[float, Field(gt=0)]


class _Versioned(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal["flycube-contacts"]
    format_version: int


class SavedPlan(_Versioned):
    start: AwareDatetime
    profile: Literal["lora", "paper"]
    home_rate: str
    #: The satellites, in order of id.
    names: list[str]
    planes: list[list[int]]
    #: The fields of a Contact. JSON has no infinity, so an unlimited rate is null.
    contacts: list[tuple[int, int, _Seconds, _Seconds, _Rate | None, _Seconds]]

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if self.home_rate not in RATE_NAMES:
            raise ValueError(f"home_rate must be one of {', '.join(RATE_NAMES)}")
        ids = list(range(1, len(self.names) + 1))
        if self.planes and sorted(node for plane in self.planes for node in plane) != ids:
            raise ValueError("planes must name each satellite once")
        free_from_s: dict[tuple[int, int], float] = {}
        for a, b, start_s, end_s, *_ in sorted(self.contacts, key=lambda row: row[2]):
            if not (0 <= a < b <= len(ids) and free_from_s.get((a, b), 0) <= start_s < end_s):
                raise ValueError(
                    f"the contact [{a}, {b}, {start_s:g}, {end_s:g}] must name two of the plan's "
                    "nodes, the lower first, end after it starts and overlap no other of theirs"
                )
            free_from_s[a, b] = end_s
        return self

    def as_contacts(self) -> list[Contact]:
        return [
            Contact(a, b, start_s, end_s, rate or math.inf, latency_s)
            for a, b, start_s, end_s, rate, latency_s in self.contacts
        ]


def read_saved_plan(text: str, path: Path) -> SavedPlan:
    try:
        refuse_newer(path, _Versioned.model_validate_json(text).format_version, FORMAT_VERSION)
        return SavedPlan.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = f"{where}: {first['msg']}" if where else first["msg"].removeprefix("Value error, ")
        raise InputError(f"{path} is no plan from `flycube contacts --out`. {cause}.") from error
