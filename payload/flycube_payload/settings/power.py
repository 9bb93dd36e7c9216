"""What a satellite draws, and what its panels and battery give."""

from typing import Self

from pydantic import Field, model_validator

from flycube_payload.settings import Section


class PowerSettings(Section):
    profile: str | None = Field(
        default=None,
        description="The draws: paper, or a profile's file. Unset: paper, with an orbit's radio.",
    )
    generation_w: float | None = Field(
        default=None,
        gt=0,
        le=1000,
        description="What the panels give, averaged over an orbit. Unset: unlimited supply.",
    )
    battery_wh: float = Field(default=20.0, ge=0.01, le=10_000, description="A full battery.")
    charge_floor: float = Field(
        default=0.3, ge=0, lt=1, description="Planning keeps this fraction of the battery in hand."
    )
    start_charge: float = Field(
        default=1.0, gt=0, le=1, description="The fraction that a simulated battery starts with."
    )
    planning: bool = Field(
        default=True, description="Pause computing and transfers to stay above the floor."
    )
    period_s: float = Field(
        default=5670.0, ge=60, le=1e6, description="An orbit, where the mission has no positions."
    )
    eclipse_fraction: float = Field(
        default=0.37, ge=0, le=0.9, description="The dark part at the end of each such orbit."
    )

    @model_validator(mode="after")
    def _is_not_ignored(self) -> Self:
        changed = sorted(self.model_dump(exclude_defaults=True).keys() - {"profile"})
        if self.generation_w is None and changed:
            raise ValueError(f"power.{changed[0]} needs power.generation_w, or supply is unlimited")
        return self
