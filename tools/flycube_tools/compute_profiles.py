"""Compute profiles by name, and their files."""

from pathlib import Path

from pydantic import Field

from flycube_payload.compute import PI_ZERO_2W, ComputeProfile
from flycube_payload.errors import InputError
from flycube_tools.profile_files import ProfileFile, write_profile

_KIND = "compute profile"
#: Lets a small network take the hours that a large one would.
_SLOW = ComputeProfile("slow", gflops=1.0, ms_per_sample=500.0, measured=False)
BUILT_IN = {profile.name: profile for profile in (PI_ZERO_2W, _SLOW)}


class _ProfileFile(ProfileFile):
    gflops: float = Field(gt=0)
    ms_per_sample: float = Field(ge=0)


def load(name_or_path: str | Path) -> ComputeProfile:
    if name_or_path in BUILT_IN:
        return BUILT_IN[str(name_or_path)]
    path = Path(name_or_path)
    if not path.exists():
        raise InputError(
            f"compute: {path} is neither {' nor '.join(BUILT_IN)} nor a file. "
            "`flycube bench payload` writes a profile."
        )
    file = _ProfileFile.read(path, _KIND)
    return ComputeProfile(file.name, file.gflops, file.ms_per_sample, file.measured)


def save(path: Path, profile: ComputeProfile) -> None:
    write_profile(path, _KIND, vars(profile))
