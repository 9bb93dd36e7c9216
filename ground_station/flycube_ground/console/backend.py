"""What the API needs of a running station, which lives on an event loop in another thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from flycube_ground import views
from flycube_ground.archive import Archive
from flycube_ground.station import Station

Result = TypeVar("Result")


class Desk(Protocol):
    """Runs missions. A refusal is an InputError, and an unknown number a LookupError."""

    def view(self) -> views.Learning: ...

    def send_up(self, request: views.MissionRequest) -> views.MissionView: ...

    def start(self, mission_id: int) -> views.MissionView: ...

    def pause(self, mission_id: int) -> views.MissionView: ...

    def stop(self, mission_id: int) -> views.MissionView: ...

    def model_path(self, mission_id: int, round_number: int | None) -> Path:
        """The model after that round, or the one in use."""

    def return_to(self, mission_id: int, round_number: int) -> views.MissionView:
        """Make that round's model the one that the satellites use."""


class Runner(Protocol):
    """The station's thread."""

    emulated: bool
    speed: float

    def call(self, function: Callable[[], Result]) -> Result:
        """Run `function` on the station's loop, and wait for it."""


@dataclass(frozen=True)
class Backend:
    """Use `station` and `desk` only through `runner.call`. The archive serves any thread."""

    runner: Runner
    station: Station
    desk: Desk
    archive: Archive
