"""Compute profiles by name, and their files."""

from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import Field, ValidationError

from flycube_payload.compute import PI_ZERO_2W, ComputeProfile
from flycube_payload.errors import InputError
from flycube_payload.settings import Section
from flycube_payload.toml_files import read_toml

FORMAT_VERSION = 1
#: Lets a small network take the hours that a large one would.
_SLOW = ComputeProfile("slow", gflops=1.0, ms_per_sample=500.0, measured=False)
BUILT_IN = {profile.name: profile for profile in (PI_ZERO_2W, _SLOW)}


class _ProfileFile(Section):
    format_version: Literal[1]
    name: str = Field(min_length=1)
    gflops: float = Field(gt=0)
    ms_per_sample: float = Field(ge=0)
    #: False unless the file says otherwise, so that a typed-in guess is reported as one.
    measured: bool = False


def load(name_or_path: str | Path) -> ComputeProfile:
    if name_or_path in BUILT_IN:
        return BUILT_IN[str(name_or_path)]
    path = Path(name_or_path)
    if not path.exists():
        raise InputError(
            f"compute: {path} is neither {' nor '.join(BUILT_IN)} nor a file. "
            "`flycube bench payload` writes a profile."
        )
    fields = read_toml(path, "compute profile", FORMAT_VERSION)
    try:
        file = _ProfileFile.model_validate(fields)
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise InputError(f"The compute profile {path} is wrong. {faults}.") from error
    return ComputeProfile(file.name, file.gflops, file.ms_per_sample, file.measured)


def save(path: Path, profile: ComputeProfile) -> None:
    """Never replaces a file."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(tomli_w.dumps({"format_version": FORMAT_VERSION, **vars(profile)}))
    except OSError as error:
        raise InputError(f"Cannot write the compute profile {path}: {error.strerror}.") from error
