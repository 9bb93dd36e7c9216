"""Settings that may name a user's own code, as `module:function`. Checking them imports nothing."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema


def names_code(name: str) -> bool:
    module, _, function = name.partition(":")
    return all(map(str.isidentifier, (*module.split("."), function)))


@dataclass(frozen=True)
class BuiltInOrOwn:
    """Annotates a string that is one of these names, or `module:function`."""

    names: tuple[str, ...]

    def __get_pydantic_core_schema__(self, kind: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._checked, handler(kind))

    def _checked(self, name: str) -> str:
        if name not in self.names and not names_code(name):
            raise ValueError(f"should be {', '.join(map(repr, self.names))} or module:function")
        return name


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str)


def _plain_and_sorted(options: dict[str, Any]) -> dict[str, Any]:
    """They must come back the same from TOML and JSON, and give one mission id in any order."""
    for key, value in options.items():
        if not _is_plain(value):
            raise ValueError(f"{key} should be a finite number, text, boolean or list of those")
    return dict(sorted(options.items()))


Options = Annotated[dict[str, Any], AfterValidator(_plain_and_sorted)]
