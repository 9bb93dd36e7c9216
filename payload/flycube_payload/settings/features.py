"""The fixed features of the closed-form learner, and how their statistics are gathered."""

from typing import Literal, Self

from pydantic import Field, model_validator

from flycube_payload.settings import Section

#: No part of a mission's id: a later pass goes on from the same store, and paths differ by host.
OUTSIDE_MISSION_ID = {"pass_number", "backbone_file"}


class FeatureSettings(Section):
    filters: int = Field(
        default=8, ge=0, le=64, description="Random 3x3 filters at each of three scales."
    )
    shape_filters: int = Field(
        default=4,
        ge=0,
        le=64,
        description="How many of them also measure direction and patchiness, at two scales.",
    )
    texture_mixes: int = Field(
        default=8, ge=0, le=256, description="Random contrasts between filters, at two scales."
    )
    colour_mixes: int = Field(default=16, ge=0, le=256, description="Random rectified colours.")
    layout_grid: int = Field(
        default=0,
        ge=0,
        le=6,
        description="Also record where edges lie, on a grid with this side. 1 does not; "
        "0 takes 4 for tiles under 48 pixels and otherwise 1.",
    )
    backbone: Literal["none", "resnet18"] = Field(
        default="none", description="A pretrained network that adds its features."
    )
    backbone_file: str = Field(
        default="",
        description="Its safetensors file. Empty takes timm/resnet18.a1_in1k from Hugging Face.",
    )
    backbone_blocks: int = Field(
        default=6, ge=1, le=8, description="Residual blocks to run; two make a stage."
    )
    max_tiles: int = Field(
        default=0, ge=0, description="New tiles that a satellite counts in a pass. 0 means all."
    )
    extra_tiles_per_hop: int = Field(
        default=0,
        ge=0,
        description="Added to max_tiles for each hop before a satellite, to use its wait.",
    )
    step_sigmas: float = Field(
        default=2.0,
        ge=0.001,
        le=16,
        description="The statistics' rounding step, in standard errors of their own sampling.",
    )
    shrinkage: float = Field(
        default=1e-5, ge=1e-6, le=1, description="The part of each variance added before solving."
    )
    pass_number: int = Field(
        default=1, ge=1, description="Raise it on every node to fold in tiles that are new."
    )
    score_hops: bool = Field(
        default=True, description="Show the observer the classifier of each hop's running total."
    )

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if self.backbone == "none" and self.backbone_file:
            raise ValueError("backbone_file needs backbone = 'resnet18'")
        if self.backbone == "none" and not (self.filters or self.colour_mixes):
            raise ValueError("there are no features: set filters, colour_mixes or backbone")
        return self
