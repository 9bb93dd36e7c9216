"""What the files of compute profiles and power profiles have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import Field, ValidationError

from flycube_payload.errors import InputError
from flycube_payload.settings import Section
from flycube_payload.settings_errors import explain
from flycube_payload.toml_files import read_toml

FORMAT_VERSION = 1


class ProfileFile(Section):
    format_version: Literal[1]
    name: str = Field(min_length=1)
    #: False unless the file says otherwise, so that a typed-in guess is reported as one.
    measured: bool = False

    @classmethod
    def read(cls, path: Path, kind: str) -> Self:
        """`kind` names the file in messages, such as "power profile"."""
        try:
            return cls.model_validate(read_toml(path, kind, FORMAT_VERSION))
        except ValidationError as error:
            raise InputError(f"The {kind} {path} cannot be used.\n{explain(error, cls)}") from error


def write_profile(path: Path, kind: str, fields: Mapping[str, object]) -> None:
    """Never replaces a file."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(tomli_w.dumps({"format_version": FORMAT_VERSION, **fields}))
    except OSError as error:
        raise InputError(f"Cannot write the {kind} {path}: {error.strerror}.") from error
