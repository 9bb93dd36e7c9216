"""Sums around each plane's ring."""

from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from flycube_payload.errors import InputError
from flycube_payload.settings import Section

if TYPE_CHECKING:
    from flycube_payload.plan import Plan

FLOAT_BITS = 32
_MAX_QUANTISED_BITS = 16


class FedRingsSettings(Section):
    density: float = Field(
        default=0.1, gt=0, le=1, description="Q: the entries in every message, per parameter."
    )
    mask_share: float = Field(
        default=0.9, ge=0, lt=1, description="The part of Q under the mask, sent without positions."
    )
    mask_rounds: int = Field(default=5, ge=1, description="Rounds for which a mask is kept.")
    value_bits: int = Field(
        default=4, description="The width of a value: 2 to 16, or 32 for floats as they are."
    )
    history_rounds: int = Field(
        default=3,
        ge=0,
        le=100,
        description="A neighbour's sum up to so many rounds old stands in for a missing one.",
    )
    com: bool = Field(
        default=True,
        description="Route by the opportunity matrix. Off: fixed neighbours, and no rerouting.",
    )
    paths: int = Field(
        default=3, ge=1, le=16, description="Routes that are weighed when a link is unreliable."
    )

    @field_validator("value_bits")
    @classmethod
    def _is_a_width(cls, bits: int) -> int:
        if bits != FLOAT_BITS and not 2 <= bits <= _MAX_QUANTISED_BITS:
            raise ValueError(f"must be from 2 to {_MAX_QUANTISED_BITS}, or {FLOAT_BITS}")
        return bits

    def check(self, plan: "Plan") -> None:
        """Raise InputError if the plan's other settings do not suit FedRings."""
        if plan.algorithm.name != "fedrings":
            for key in self.model_dump(exclude_defaults=True):
                raise InputError(f'fedrings.{key} needs algorithm.name = "fedrings".')
            return
        for key in plan.codec.model_dump(exclude_defaults=True):
            raise InputError(
                f'codec.{key} has no effect with algorithm.name = "fedrings", which has its own '
                "codec. Leave it out, and set fedrings.density and fedrings.value_bits."
            )
        if plan.training.learner == "closed-form":
            raise InputError(
                'algorithm.name = "fedrings" adds up deltas, and training.learner = "closed-form" '
                'starts with statistics. Use the learner "sgd", or the algorithm "autoflsat".'
            )
