"""Power profiles by name, and their files."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from flycube_payload.power.profile import MODES, PAPER_BENCH, PowerProfile
from flycube_tools.profile_files import ProfileFile, write_profile

_KIND = "power profile"
BUILT_IN = {"paper": PAPER_BENCH}


class _ProfileFile(ProfileFile):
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
    file = _ProfileFile.read(Path(name_or_path), _KIND)
    return PowerProfile(file.name, file.draw_mw, file.measured)


def save(path: Path, profile: PowerProfile) -> None:
    write_profile(path, _KIND, vars(profile) | {"draw_mw": dict(profile.draw_mw)})
