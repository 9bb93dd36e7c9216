"""What every node of a mission agrees on before it starts: data, model, training and exchange."""

from typing import Self

from pydantic import Field, model_validator

from flycube_payload.contacts import GROUND_ID as GROUND_ID
from flycube_payload.settings import Section
from flycube_payload.settings.autoflsat import AutoFLSatSettings
from flycube_payload.settings.combination import check_combination
from flycube_payload.settings.data import DataSettings
from flycube_payload.settings.exchange import AlgorithmSettings, CodecSettings
from flycube_payload.settings.features import FeatureSettings
from flycube_payload.settings.fedrings import FedRingsSettings
from flycube_payload.settings.fello import FelloSettings, OpticalSettings
from flycube_payload.settings.flower import FlowerSettings
from flycube_payload.settings.ground_rounds import GroundRoundSettings
from flycube_payload.settings.orbits import OrbitSettings
from flycube_payload.settings.own_code import names_code
from flycube_payload.settings.training import ModelSettings, TrainingSettings


class Plan(Section):
    seed: int = Field(default=0, ge=0, lt=2**63, description="Fixes every random choice.")
    satellites: int = Field(default=5, ge=1, le=5000, description="Their ids count from 1.")
    ground_station: bool = Field(
        default=False,
        description="Add node 0, a server with no tiles. Otherwise satellite 1 also serves.",
    )
    timing_only: bool = Field(
        default=False,
        description="Skip the arithmetic: times, bytes and energy, with no model or accuracy.",
    )
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    features: FeatureSettings = FeatureSettings()
    algorithm: AlgorithmSettings = AlgorithmSettings()
    codec: CodecSettings = CodecSettings()
    orbits: OrbitSettings = OrbitSettings()
    ground: GroundRoundSettings = GroundRoundSettings()
    autoflsat: AutoFLSatSettings = AutoFLSatSettings()
    fedrings: FedRingsSettings = FedRingsSettings()
    fello: FelloSettings = FelloSettings()
    optical: OpticalSettings = OpticalSettings()
    flower: FlowerSettings = FlowerSettings()

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        check_combination(self)
        return self

    @property
    def own_code(self) -> dict[str, str]:
        """Each `module:function` that flying this plan would run, by its setting."""
        names = {
            "model.name": self.model.name,
            "algorithm.name": self.algorithm.name,
            "codec.name": self.codec.name,
        }
        return {key: name for key, name in names.items() if names_code(name)}

    @property
    def satellite_ids(self) -> tuple[int, ...]:
        return tuple(range(1, self.satellites + 1))

    @property
    def node_ids(self) -> tuple[int, ...]:
        return (GROUND_ID, *self.satellite_ids) if self.ground_station else self.satellite_ids

    @property
    def server_id(self) -> int:
        return self.node_ids[0]
