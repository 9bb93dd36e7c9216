"""Which tiles each node holds, and what it does with new ones."""

from typing import Literal

from pydantic import Field

from flycube_payload.settings import Section


class DataSettings(Section):
    partition: Literal["iid", "dirichlet", "by-class"] = Field(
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
