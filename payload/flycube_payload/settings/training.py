"""What a satellite computes."""

from typing import Literal

from pydantic import Field, field_validator

from flycube_payload.settings import Section
from flycube_payload.settings.own_code import names_code

NETWORKS = ("lenet5", "pi-cnn", "texture-cnn", "mobilenetv2", "resnet18", "densenet121")


class ModelSettings(Section):
    name: str = Field(
        default="lenet5",
        description=f"The network: {', '.join(NETWORKS)}, or your own as `module:function`.",
    )

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in NETWORKS and not names_code(name):
            raise ValueError(f"{name!r} is none of {', '.join(NETWORKS)} or module:function")
        return name


class TrainingSettings(Section):
    learner: Literal["sgd", "closed-form", "flower"] = Field(
        default="sgd", description="What a satellite computes."
    )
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
    weight_decay: float = Field(
        default=0.0,
        ge=0,
        le=0.1,
        description="Each step shrinks weights, but not biases, by this times the step size.",
    )
    activation_mib: float = Field(
        default=40.0,
        gt=0,
        description="A batch whose activations need more memory is cut into micro-batches.",
    )
    statistics_tiles: int = Field(
        default=256,
        ge=1,
        description="Tiles on which each satellite measures the final BatchNorm statistics.",
    )
    statistics_exchanges: int = Field(
        default=1,
        ge=1,
        le=200,
        description="Times that those are measured and merged. Each makes one more layer's exact.",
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
