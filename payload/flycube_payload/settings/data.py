"""Which tiles each node holds, and what it does with new ones."""

import unicodedata
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from flycube_payload.settings import Section


def class_key(name: str) -> str:
    """Equal for spellings of one class. A single letter keeps its case: FEMNIST has A and a."""
    name = unicodedata.normalize("NFC", name)
    return name.casefold() if len(name) > 1 else name


class DataSettings(Section):
    partition: Literal["iid", "dirichlet", "by-class", "by-writer", "by-folder"] = Field(
        default="iid", description="How the training tiles are shared among the satellites."
    )
    dirichlet_alpha: float = Field(
        default=0.5, ge=0.01, le=1000, description="Smaller values give more skewed shares."
    )
    classes_per_satellite: int = Field(
        default=2,
        ge=1,
        le=1000,
        description="For by-class. Raised if some class would otherwise have no satellite.",
    )
    writers_per_satellite: int = Field(
        default=0,
        ge=0,
        description="For by-writer; other writers go unused. 0 deals out all of them.",
    )
    classes: tuple[str, ...] = Field(
        default=(),
        description="Every class, for nodes that each see only some. Empty: those in the data.",
    )
    official_test: bool = Field(
        default=True,
        description="Hold out the set's own test split, if it has one, and not test_fraction.",
    )
    test_fraction: float = Field(
        default=0.2, gt=0, lt=1, description="The part of each class that no node sees."
    )
    tile_px: int = Field(
        default=0,
        ge=0,
        le=256,
        description="Resize tiles to this side. 0 keeps their size; synthetic tiles then have 32.",
    )
    synthetic_tiles: int = Field(
        default=3000, ge=12, le=100_000, description="Tiles to generate when no data is given."
    )
    new_tiles: Path | None = Field(
        default=None,
        description="A folder of images to label after learning. {id} stands for the satellite's.",
    )
    doubtful_tiles: int = Field(
        default=5, ge=0, le=100, description="The least confident new tiles that a summary names."
    )
    scan_interval_s: float = Field(
        default=60.0, ge=0.1, description="How often `flycube payload` looks for more new tiles."
    )
    summary_timeout_s: float = Field(
        default=7200.0, gt=0, description="How long a mission waits for the first summaries."
    )

    @field_validator("classes")
    @classmethod
    def _classes_differ(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(classes) == 1 or len(set(map(class_key, classes))) < len(classes):
            raise ValueError("list two or more classes, each once")
        return classes
