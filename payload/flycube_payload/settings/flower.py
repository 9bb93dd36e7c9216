"""Which Flower app flies, and whether the user has vouched for its code."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from flycube_payload.errors import InputError
from flycube_payload.settings import Section

if TYPE_CHECKING:
    from flycube_payload.plan import Plan

#: The others vary a satellite's steps, or act between them, and a ClientApp decides those itself.
_WITH_CLIENT_APP = ("fedavg", "quafl", "alone")
_trusted_apps: set[Path] = set()


class FlowerSettings(Section):
    app: Path | None = Field(default=None, description="The folder of the app's pyproject.toml.")
    config: dict[str, bool | int | float | str] = Field(
        default={}, description="Values that replace those of the app's run config."
    )
    data_key: str = Field(
        default="", description="The key of the run config that is given the path from --data."
    )
    use_codec: bool = Field(
        default=False, description="Send float32 arrays through [codec], and not as they are."
    )
    accuracy_metric: str = Field(
        default="accuracy", description="The app's name for its accuracy, a fraction."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="The most processes for ClientApp calls in `flycube run`. Unset, one a core.",
    )

    def trust(self) -> None:
        """Allow the app to be imported. Only for a mission file that the user chose."""
        if self.app:
            _trusted_apps.add(self.app)

    def trusted_app(self) -> Path:
        if self.app is None or self.app not in _trusted_apps:
            raise InputError("flower.app names code to run, which only a mission file may do.")
        return self.app

    def reading(self, data: Path | None) -> "FlowerSettings":
        if data is None or not self.data_key:
            return self
        return self.model_copy(update={"config": self.config | {self.data_key: str(data)}})

    def check(self, plan: "Plan") -> None:
        """Raise InputError, naming the settings, if they cannot work together."""
        algorithm, training = plan.algorithm.name, plan.training
        if "flower" not in (algorithm, training.learner):
            for key in self.model_dump(exclude_defaults=True):
                raise InputError(f'flower.{key} needs algorithm.name or training.learner "flower".')
        elif self.app is None:
            raise InputError("flower.app is missing: the folder of the app's pyproject.toml.")
        elif plan.timing_only:
            raise InputError("timing_only cannot skip a Flower app's arithmetic. Leave it out.")
        elif algorithm == "flower":
            if self.use_codec and plan.codec.deltas_only:
                raise InputError(
                    f'codec.name = "{plan.codec.name}" needs a model that all nodes hold, and a '
                    'Flower app keeps none. Use "lattice" or "fp32".'
                )
        elif algorithm not in _WITH_CLIENT_APP:
            raise InputError(
                f'training.learner = "flower" is for {", ".join(_WITH_CLIENT_APP)}, and not '
                f'algorithm.name = "{algorithm}".'
            )
        elif training.checkpoint_steps < training.local_steps:
            raise InputError(
                "A ClientApp trains in one call, which no checkpoint can divide. Raise "
                f"training.checkpoint_steps to training.local_steps, {training.local_steps}."
            )
