"""Who sends to whom, and as which bytes."""

from typing import Literal

from pydantic import Field

from flycube_payload.settings import Section


class AlgorithmSettings(Section):
    name: Literal[
        "quafl",
        "fedavg",
        "alone",
        "merge",
        "fedavg-sat",
        "fedprox-sat",
        "fedbuff-sat",
        "fedsat",
        "autoflsat",
    ] = Field(default="quafl", description="Who sends to whom, and when.")
    rounds: int = Field(
        default=15,
        ge=1,
        le=100_000,
        description="Exchanges: in quafl with one satellite in turn, in fedavg with all.",
    )
    server_rate: float = Field(
        default=1.0, gt=0, le=10, description="For fedavg: the factor on each round's mean update."
    )
    reply_timeout_s: float = Field(
        default=7200.0,
        gt=0,
        description="The server's wait for one reply, with training, transfer and closed windows.",
    )
    max_silent_polls: int = Field(
        default=100, ge=1, description="The server stops after so many failed polls in a row."
    )


class CodecSettings(Section):
    name: Literal["lattice", "fp32", "sparse"] = Field(
        default="lattice", description="How a model becomes bytes."
    )
    bits: int = Field(default=10, ge=2, le=16, description="Bits a parameter, for lattice.")
    reach_sigmas: float = Field(
        default=7.0,
        ge=1,
        le=1000,
        description="The lattice's reach, in standard deviations of the models' difference.",
    )
    density: float = Field(
        default=0.002, gt=0, le=1, description="For sparse: entries in an upload, per parameter."
    )
    downlink_density: float = Field(
        default=0.005, gt=0, le=1, description="For sparse: the same, for what the server sends."
    )
