"""A station in a live emulated constellation, whose time runs at an adjustable pace."""

import json
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from queue import Empty

from flycube_ground.station.almanac import Almanac
from flycube_hil.constellation import Constellation
from flycube_hil.geometry import scene
from flycube_payload.compute import ChargedComputer
from flycube_payload.errors import InputError, refuse_newer
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import GROUND_ID
from flycube_payload.store import Store
from flycube_payload.telemetry_log import TelemetryLog
from flycube_tools.console.rolling_geometry import RollingGeometry
from flycube_tools.console.runner import StationThread
from flycube_tools.mission import Mission
from flycube_tools.steering import MissionAgent

FORMAT_VERSION = 1
_TICK_S = 0.02
#: Jobs wait for at most this much virtual time to be emulated.
_LONGEST_STEP_S = 5.0
_CHARGED_V = 7.9


def _start_of(folder: Path, fleet: Mission) -> datetime:
    """Kept in the folder, so that a restart finds the same orbits and missions."""
    path = folder / "emulation.json"
    if not path.exists():
        start = fleet.orbits.start or datetime.now(UTC).replace(microsecond=0)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "start": start.isoformat()}))
        draft.replace(path)
    try:
        saved = json.loads(path.read_bytes())
        refuse_newer(path, saved["format_version"], FORMAT_VERSION)
        return fleet.orbits.start or datetime.fromisoformat(saved["start"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and the orbits start anew.") from None


class Emulated(StationThread):
    emulated = True

    def _run(self, cleanup: ExitStack) -> None:
        options, fleet = self._options, self._options.fleet
        if options.keys or options.rotator or fleet.orbits.profile != "lora":
            raise InputError("An emulated fleet has LoRa radios, and takes no --keys or --rotator.")
        start = _start_of(options.folder, fleet)
        if fleet.orbits.source == "walker" or fleet.orbits.contacts:
            fleet = fleet.model_copy(
                update={"orbits": fleet.orbits.model_copy(update={"start": start})}
            )
        world = build_world(fleet)
        start_s = (world.start if world else start).timestamp()
        almanac = Almanac(world) if world else None
        bench = self._constellation(fleet, almanac, cleanup)
        # After a restart, time goes on from the last thing archived.
        bench.air.epoch_s -= max(0.0, (self._archive.last_utc_s() or start_s) - start_s)
        for node_id, at_s, volts in sorted(fleet.battery_v, key=lambda row: row[1]):
            set_volts = partial(setattr, bench.boards[node_id], "battery_v", volts)
            bench.loop.schedule(max(0.0, bench.air.epoch_s + at_s), set_volts)
        with bench:
            bench.loop.run(self._crew(bench, fleet, almanac, start_s, cleanup))
            self._keep_pace(bench)

    def _constellation(
        self, fleet: Mission, almanac: Almanac | None, cleanup: ExitStack
    ) -> Constellation:
        extension, world = self._options.extension, almanac.world if almanac else None
        link = fleet.link.model_copy(update={"rate": world.home_rate}) if world else fleet.link
        orbits = RollingGeometry(almanac) if almanac and almanac.world.sky else None
        bench = Constellation(
            fleet.satellite_ids,
            [GROUND_ID],
            link,
            # A restart must not repeat the boards' sessions.
            int.from_bytes(os.urandom(8)),
            extension=extension.read_bytes() if extension else None,
            geometry=scene(link, world.contacts if world else None, orbits, fleet.dead),
        )
        bench.air.keeps_record = False
        for node_id, host in bench.hosts.items():
            host.store.close()
            name = f"satellite-{node_id}.sqlite" if node_id != GROUND_ID else "link.sqlite"
            host.store = cleanup.enter_context(closing(Store(self._options.folder / name)))
        for node_id in fleet.satellite_ids:
            bench.boards[node_id].battery_v = _CHARGED_V
            bench.boards[node_id].fit_ina260()
        return bench

    async def _crew(
        self,
        bench: Constellation,
        fleet: Mission,
        almanac: Almanac | None,
        start_s: float,
        cleanup: ExitStack,
    ) -> None:
        def utc_s() -> float:
            return start_s + bench.loop.now_s - bench.air.epoch_s

        computer = ChargedComputer(fleet.compute_profile)
        for node_id in fleet.satellite_ids:
            host, schedule = bench.hosts[node_id], almanac.schedule(utc_s) if almanac else None
            if schedule:
                host.endpoint.follow(node_id, schedule)
            bench.loop.spawn(
                MissionAgent(node_id, fleet, host.store, schedule, computer, None).run()
            )
            bench.loop.spawn(TelemetryLog(host.endpoint.commander, node_id, host.store).run())
        link = bench.hosts[GROUND_ID].endpoint, bench.hosts[GROUND_ID].store
        for service in self._assemble(fleet, almanac, link, computer, utc_s, cleanup):
            bench.loop.spawn(service)

    def _keep_pace(self, bench: Constellation) -> None:
        """Time that cannot be emulated quickly enough is let go, and never made up."""

        async def on_loop(job: Callable[[], None]) -> None:
            job()

        stepped_s = time.monotonic()
        while True:
            with suppress(Empty):
                job = self._jobs.get(
                    timeout=max(0.0, stepped_s + self._tick_s() - time.monotonic())
                )
                if job is None:
                    return
                bench.loop.run(on_loop(job))
                if not self._jobs.empty():
                    continue
            before_s, stepped_s = stepped_s, time.monotonic()
            bench.loop.run_for(min((stepped_s - before_s) * self.speed, _LONGEST_STEP_S))

    def _tick_s(self) -> float:
        return min(_TICK_S, _LONGEST_STEP_S / 2 / max(self.speed, 1))
