"""The thread that a station lives in, and the way into it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from flycube_ground.archive import Archive
from flycube_ground.console.backend import Backend, Result
from flycube_ground.station import Station
from flycube_ground.station.almanac import Almanac
from flycube_payload.compute import Computer
from flycube_payload.errors import InputError
from flycube_payload.link.endpoint import Endpoint
from flycube_payload.plan import GROUND_ID
from flycube_payload.store import Store
from flycube_tools.commanding import load_extension
from flycube_tools.mission import Mission
from flycube_tools.steering import MissionDesk

_CALL_TIMEOUT_S = 120.0
_STOP_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Options:
    fleet: Mission
    folder: Path
    port: str | None
    keys: Path | None
    speed: float
    rotator: str | None
    extension: Path | None


class StationThread(ABC):
    emulated: bool

    def __init__(self, options: Options, archive: Archive) -> None:
        self.speed = options.speed if self.emulated else 1.0
        self._options = options
        self._archive = archive
        #: Jobs for the station's loop. None asks it to stop.
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._backend: Future[Backend] = Future()
        self._thread = threading.Thread(target=self._live, name="station", daemon=True)
        #: Done when the thread has ended, with the exception that ended it.
        self.ended: Future[None] = Future()

    @abstractmethod
    def _run(self, cleanup: ExitStack) -> None:
        """Assemble the station, then do jobs until told to stop."""

    def _live(self) -> None:
        try:
            with ExitStack() as cleanup:
                self._run(cleanup)
            self.ended.set_result(None)
        except BaseException as error:
            if not self._backend.done():
                self._backend.set_exception(error)
            self.ended.set_exception(error)

    def start(self) -> Backend:
        self._thread.start()
        return self._backend.result()

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join(_STOP_TIMEOUT_S)

    def call(self, function: Callable[[], Result]) -> Result:
        outcome: Future[Result] = Future()

        def job() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)

        self._jobs.put(job)
        try:
            return outcome.result(_CALL_TIMEOUT_S)
        except TimeoutError:
            if outcome.cancel():
                raise InputError("The station is busy, and has not done this.") from None
            return outcome.result()

    def _assemble(
        self,
        fleet: Mission,
        almanac: Almanac | None,
        link: tuple[Endpoint, Store],
        computer: Computer,
        utc_s: Callable[[], float],
        cleanup: ExitStack,
        rotator: tuple[str, int] | None = None,
    ) -> list[Coroutine[Any, Any, None]]:
        """On the station's loop. Returns what must run there."""
        options, archive, (endpoint, store) = self._options, self._archive, link
        commands, sensors = load_extension(options.extension) if options.extension else ((), ())
        endpoint.commander.telemetry += sensors
        schedule = almanac.schedule(utc_s) if almanac else None
        if schedule:
            endpoint.follow(GROUND_ID, schedule)
        folder, satellites = options.folder, fleet.satellite_ids
        station = Station(
            endpoint, store, archive, folder, satellites, almanac, utc_s, rotator, commands
        )
        cleanup.enter_context(closing(station))
        desk = MissionDesk(
            folder, fleet, store, endpoint, schedule, computer, utc_s, archive.add_event
        )
        self._backend.set_result(Backend(self, station, desk, archive))
        return [station.run(), desk.run()]
