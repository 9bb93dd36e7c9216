"""Who sends to whom, and as which bytes."""

from typing import Annotated

from pydantic import Field

from flycube_payload.settings import Section
from flycube_payload.settings.own_code import BuiltInOrOwn, Options, names_code

ALGORITHM_NAMES = (
    "quafl",
    "fedavg",
    "alone",
    "merge",
    "fedavg-sat",
    "fedprox-sat",
    "fedbuff-sat",
    "fedsat",
    "autoflsat",
    "fello",
    "fedrings",
    "fedavg-d",
    "dsgd",
    "flower",
)
CODEC_NAMES = ("lattice", "fp32", "sparse")
_SPARSE_ENTRY_BYTES = 2


class AlgorithmSettings(Section):
    name: Annotated[str, BuiltInOrOwn(ALGORITHM_NAMES)] = Field(
        default="quafl", description="Who sends to whom, and when."
    )
    options: Options = Field(default={}, description="For your own algorithm: its settings.")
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
    name: Annotated[str, BuiltInOrOwn(CODEC_NAMES)] = Field(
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
    options: Options = Field(default={}, description="For your own codec: its settings.")
    expected_bits: float = Field(
        default=32.0,
        gt=0,
        le=64,
        description="For your own codec: bits a parameter, by which transfers are planned.",
    )

    @property
    def deltas_only(self) -> bool:
        """It may leave out most of a vector, so whole models go by another codec."""
        return self.name == "sparse" or names_code(self.name)

    def update_bytes(self, parameters: int) -> float:
        """About how long a satellite's coded update is, less headers."""
        each = {"fp32": 4, "lattice": self.bits / 8, "sparse": _SPARSE_ENTRY_BYTES * self.density}
        return parameters * each.get(self.name, self.expected_bits / 8)
