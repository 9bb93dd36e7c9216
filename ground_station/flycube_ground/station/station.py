"""Puts the station's parts together, and answers its operator."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from flycube_bus.fields import Command
from flycube_ground import views
from flycube_ground.archive import Archive
from flycube_ground.station.almanac import Almanac
from flycube_ground.station.catalogue import Catalogue
from flycube_ground.station.command_queue import CommandQueue
from flycube_ground.station.doppler import Doppler
from flycube_ground.station.housekeeping import Housekeeping
from flycube_ground.station.ledger import Ledger
from flycube_ground.station.passes import NO_PASS_LEFT, Passes
from flycube_ground.station.recorder import Recorder
from flycube_ground.station.rotator import Rotator
from flycube_ground.station.timetable import Timetable
from flycube_ground.station.transmit_switch import TransmitSwitch
from flycube_ground.station.uplink import Uplink
from flycube_ground.stored_telemetry import StoredTelemetry
from flycube_payload.errors import InputError
from flycube_payload.link.endpoint import Endpoint
from flycube_payload.store import Store

#: Longer than the gap between a satellite's beacons in low power.
STALE_AFTER_S = 300.0
_SWEEP_S = 5.0


class Station:
    """Use it only on the loop that runs it. A rotator needs a real loop."""

    def __init__(
        self,
        endpoint: Endpoint,
        store: Store,
        archive: Archive,
        folder: Path,
        satellite_ids: Iterable[int],
        almanac: Almanac | None,
        utc_s: Callable[[], float],
        rotator: tuple[str, int] | None = None,
        commands: Sequence[Command] = (),
    ) -> None:
        self.utc_s = utc_s
        self._port = endpoint.port
        self._archive = archive
        self._almanac = almanac
        numeric = [f.name for f in endpoint.commander.telemetry if not (f.choices or f.is_text)]
        self.numeric_names = [*numeric, "snr_db"]
        names = dict(enumerate(almanac.world.names, 1)) if almanac else {}
        self._names = {node: names.get(node, f"Satellite {node}") for node in satellite_ids}
        self._ledger = ledger = Ledger(folder)
        self._catalogue = Catalogue(commands)
        self._queue = CommandQueue(ledger, archive, utc_s)
        self._switch = TransmitSwitch(endpoint, ledger)
        self._recorder = recorder = Recorder(endpoint, archive, self._names, utc_s)
        self._timetable = timetable = Timetable(almanac, list(self._names))
        self._stored_telemetry = StoredTelemetry(store, archive, utc_s)
        self._passes = Passes(
            endpoint.port,
            archive,
            timetable,
            Uplink(endpoint, self._queue, self._catalogue, ledger, recorder, utc_s),
            Housekeeping(endpoint, ledger, recorder, utc_s),
            self._stored_telemetry,
            utc_s,
        )
        self._doppler = Doppler(endpoint, timetable, utc_s)
        report = partial(recorder.event, None, "rotator")
        self._rotator = Rotator(rotator, timetable, utc_s, report) if rotator else None

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._switch.run())
                group.create_task(self._watch_modem())
                group.create_task(self._sweep())
                group.create_task(self._stored_telemetry.run())
                if self._timetable.has_sky:
                    group.create_task(self._doppler.run())
                if self._rotator:
                    group.create_task(self._rotator.run())
                for node_id in self._names:
                    group.create_task(self._passes.attend(node_id))
        except ExceptionGroup as failures:
            error: Exception = failures
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from None

    def close(self) -> None:
        """Call once `run` has ended."""
        self._recorder.close()
        self._ledger.db.close()

    async def _watch_modem(self) -> None:
        while True:
            await self._port.ready()
            self._recorder.event(None, "modem", "The modem is connected.")
            while self._port.connected:
                await self._port.changed()
            self._recorder.event(None, "modem", f"The modem is lost. {self._port.trouble()}")

    async def _sweep(self) -> None:
        while True:
            self._queue.sweep()
            await asyncio.sleep(_SWEEP_S)

    def _plan_trouble(self, node_ids: Iterable[int]) -> str:
        if any(self._timetable.next_of(node_id, self.utc_s()) for node_id in node_ids):
            return ""
        return NO_PASS_LEFT

    def status(self) -> views.Status:
        latest = self._archive.latest()
        doubt = self._almanac.doubt(self.utc_s()) if self._almanac else ""
        return views.Status(
            utc_s=self.utc_s(),
            emulated=False,
            speed=1.0,
            modem_connected=self._port.connected,
            modem_trouble=self._port.trouble() or self._plan_trouble(self._names) or doubt,
            transmit_enabled=self._switch.enabled,
            stale_after_s=STALE_AFTER_S,
            doppler_hz=self._doppler.shift_hz,
            rotator=self._rotator.state if self._rotator else "none",
            satellites=[self._satellite(node, latest.get(node, {})) for node in self._names],
        )

    def _satellite(self, node_id: int, readings: dict[str, views.Reading]) -> views.SatelliteView:
        now_utc_s = self.utc_s()
        heard_utc_s = self._recorder.answered_utc_s.get(node_id)
        if heard_utc_s is None and "snr_db" in readings:
            # From before a restart. Stored telemetry has no SNR.
            heard_utc_s = readings["snr_db"].utc_s
        current = self._timetable.next_of(node_id, now_utc_s)
        return views.SatelliteView(
            node_id=node_id,
            name=self._names[node_id],
            in_contact=self._port.connected
            and current is not None
            and heard_utc_s is not None
            and heard_utc_s >= max(current.rise_utc_s, now_utc_s - STALE_AFTER_S),
            last_contact_utc_s=heard_utc_s,
            readings=readings,
        )

    def planned_passes(self, count: int) -> list[views.PlannedPass]:
        return self._timetable.planned(self.utc_s(), count)

    def set_transmit(self, enabled: bool) -> None:
        self._switch.set(enabled)
        text = f"Transmission is switched {'on' if enabled else 'off'}."
        self._recorder.event(None, "transmit", text)

    def dictionary(self) -> list[views.CommandSpec]:
        return self._catalogue.specs()

    def queue_command(self, request: views.CommandRequest) -> views.CommandRecord:
        if earlier := self._queue.repeated_by(request):
            return earlier
        if request.node_id not in self._names:
            raise InputError(f"This station has no satellite {request.node_id}.")
        if trouble := self._plan_trouble([request.node_id]):
            raise InputError(trouble)
        self._catalogue.check(request, self.utc_s())
        record = self._queue.add(request)
        self._passes.notice_command(request.node_id)
        return record

    def commands(self, count: int) -> list[views.CommandRecord]:
        return self._queue.newest(count)

    def command(self, command_id: int) -> views.CommandRecord:
        return self._queue.get(command_id)

    def cancel_command(self, command_id: int) -> views.CommandRecord:
        record = self._queue.get(command_id)
        if record.state == "queued":
            self._queue.move(record, "cancelled")
        elif record.state != "cancelled":
            raise InputError(f"Command {command_id} is {record.state}, so it cannot be cancelled.")
        return record
