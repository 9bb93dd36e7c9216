"""The `[link]` section of a mission: what the air and the emulated boards are like."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.settings import RateName, Section


class Window(Section):
    """A span of mission time in which frames get through."""

    start_s: float = Field(ge=0, description="When the window opens.")
    end_s: float = Field(gt=0, description="When it closes.")
    every_s: float | None = Field(default=None, gt=0, description="Repeat it with this period.")
    nodes: tuple[int, ...] = Field(
        default=(), description="Only between these nodes; empty means all."
    )

    @model_validator(mode="after")
    def _opens_before_it_closes(self) -> Self:
        if self.end_s <= self.start_s:
            raise ValueError("end_s must be after start_s")
        return self

    def joins(self, sender: int, receiver: int, time_s: float) -> bool:
        if time_s < self.start_s or (self.nodes and not {sender, receiver} <= set(self.nodes)):
            return False
        since_s = time_s - self.start_s
        return (since_s % self.every_s if self.every_s else since_s) < self.end_s - self.start_s


class LinkSettings(Section):
    loss: float = Field(
        default=0.0, ge=0, lt=1, description="Fraction of frames that each receiver loses."
    )
    message_loss: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="For modelled: the chance that an attempt at a whole object is lost.",
    )
    windows: tuple[Window, ...] = Field(
        default=(), description="When links are open; empty means always."
    )
    outages: tuple[Window, ...] = Field(
        default=(), description="Like windows, but for when links fail, whatever was planned."
    )
    rate: RateName = Field(
        default=RATE_NAMES[0], description="The home rate: spreading factor and kHz."
    )
    signal_dbm: tuple[tuple[float, float], ...] = Field(
        default=((0.0, -60.0),),
        min_length=1,
        description="Received power as [mission second, dBm] points, joined by straight lines.",
    )
    rate_cap_bytes_per_s: int = Field(
        default=0, ge=0, le=65534, description="The most that one radio sends; 0 means no cap."
    )
    duty_cycle_pct: int = Field(
        default=100, ge=1, le=100, description="One radio's share of the time."
    )
    gap_ms: int = Field(
        default=5, ge=1, le=1000, description="The pause that a board leaves between frames."
    )
    beacon_s: int = Field(
        default=60, ge=10, le=600, description="The longest time between beacons."
    )
    board_slowdown: float = Field(
        default=1.0, ge=1, le=20, description="How many times slower than assumed the boards are."
    )

    @field_validator("signal_dbm")
    @classmethod
    def _is_in_order(cls, points: tuple[tuple[float, float], ...]) -> object:
        if any(a[0] >= b[0] for a, b in zip(points, points[1:], strict=False)):  # noqa: RUF007
            raise ValueError("the times must rise")
        return points
