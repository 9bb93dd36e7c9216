"""What every node of a mission agrees on before it starts: data, model, training and exchange."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

GROUND_ID = 0


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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


class ModelSettings(Section):
    name: Literal["lenet5"] = Field(default="lenet5", description="The network.")


class TrainingSettings(Section):
    learner: Literal["sgd"] = Field(default="sgd", description="What a satellite computes.")
    local_steps: int = Field(
        default=100, ge=1, le=1_000_000, description="Batches between a satellite's exchanges."
    )
    batch_size: int = Field(default=32, ge=1, le=1024, description="Tiles in one step.")
    learning_rate: float = Field(
        default=0.02, gt=0, le=10, description="The step size at the start of the mission."
    )
    final_rate_fraction: float = Field(
        default=0.1, ge=0, le=1, description="The step size falls linearly to this part of it."
    )
    momentum: float = Field(default=0.9, ge=0, lt=1, description="Heavy-ball momentum.")
    max_gradient_norm: float = Field(
        default=2.0, gt=0, description="Longer gradients are scaled down to this length."
    )
    augment: bool = Field(
        default=True, description="Mirror and turn tiles at random. Switch it off for text."
    )
    checkpoint_steps: int = Field(
        default=50,
        ge=1,
        le=1_000_000,
        description="Steps that a reboot can lose. Momentum restarts at each checkpoint.",
    )
    threads: int = Field(default=1, ge=1, le=64, description="Processor threads for PyTorch.")


class AlgorithmSettings(Section):
    name: Literal["quafl"] = Field(default="quafl", description="Who sends to whom, and when.")
    rounds: int = Field(
        default=15, ge=1, le=100_000, description="Exchanges, each with one satellite in turn."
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
    name: Literal["lattice", "fp32"] = Field(
        default="lattice", description="How a model becomes bytes."
    )
    bits: int = Field(default=10, ge=2, le=16, description="Bits a parameter, for lattice.")
    reach_sigmas: float = Field(
        default=7.0,
        ge=1,
        le=1000,
        description="The lattice's reach, in standard deviations of the models' difference.",
    )


class Plan(Section):
    seed: int = Field(default=0, ge=0, lt=2**63, description="Fixes every random choice.")
    satellites: int = Field(default=5, ge=1, le=250, description="Their ids count from 1.")
    ground_station: bool = Field(
        default=False,
        description="Add node 0, a server with no tiles. Otherwise satellite 1 also serves.",
    )
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    algorithm: AlgorithmSettings = AlgorithmSettings()
    codec: CodecSettings = CodecSettings()

    @property
    def satellite_ids(self) -> tuple[int, ...]:
        return tuple(range(1, self.satellites + 1))

    @property
    def node_ids(self) -> tuple[int, ...]:
        return (GROUND_ID, *self.satellite_ids) if self.ground_station else self.satellite_ids

    @property
    def server_id(self) -> int:
        return self.node_ids[0]
