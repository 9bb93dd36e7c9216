"""Power profiles by name, and their files."""

from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import Field, ValidationError, field_validator

from flycube_payload.errors import InputError
from flycube_payload.power.profile import MODES, PAPER_BENCH, PowerProfile
from flycube_payload.settings import Section
from flycube_payload.toml_files import read_toml
from flycube_tools.settings_errors import explain

FORMAT_VERSION = 1
BUILT_IN = {"paper": PAPER_BENCH}


class _ProfileFile(Section):
    format_version: Literal[1]
    name: str = Field(min_length=1)
    #: False unless the file says otherwise, so that a typed-in guess is reported as one.
    measured: bool = False
    draw_mw: dict[str, Annotated[float, Field(gt=0)]]

    @field_validator("draw_mw")
    @classmethod
    def _has_every_mode(cls, draw_mw: dict[str, float]) -> dict[str, float]:
        if draw_mw.keys() != set(MODES):
            raise ValueError(f"must give exactly {', '.join(MODES)}")
        return draw_mw


def load(name_or_path: str | Path) -> PowerProfile:
    if name_or_path in BUILT_IN:
        return BUILT_IN[str(name_or_path)]
    path = Path(name_or_path)
    try:
        file = _ProfileFile.model_validate(read_toml(path, "power profile", FORMAT_VERSION))
    except ValidationError as error:
        reasons = explain(error, _ProfileFile)
        raise InputError(f"The power profile {path} cannot be used.\n{reasons}") from error
    return PowerProfile(file.name, file.draw_mw, file.measured)


def save(path: Path, profile: PowerProfile) -> None:
    """Never replaces a file."""
    document = {"format_version": FORMAT_VERSION, **vars(profile), "draw_mw": {**profile.draw_mw}}
    with path.open("x", encoding="utf-8") as file:
        file.write(tomli_w.dumps(document))
