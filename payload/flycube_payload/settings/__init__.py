"""The sections of a plan. Nothing here loads NumPy or PyTorch."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from flycube_bus.dictionary import RATE_NAMES


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _on_the_ladder(rate: str) -> str:
    if rate.lower() not in RATE_NAMES:
        raise ValueError(f"must be one of {', '.join(RATE_NAMES)}")
    return rate.lower()


RateName = Annotated[str, AfterValidator(_on_the_ladder)]
