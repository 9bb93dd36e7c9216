"""A station at work on emulated boards, in virtual time."""

from contextlib import contextmanager
from pathlib import Path

from flycube_ground import views
from flycube_ground.archive import Archive
from flycube_ground.station import Station
from flycube_ground.station.almanac import Almanac
from flycube_hil.campaign import marker
from flycube_hil.constellation import Constellation
from flycube_hil.geometry import Path as RadioPath
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan

BENCH_START_UTC_S = 1_800_000_000
MARKER = Path(marker.__file__).read_bytes()


def listed_world(*spans_s):
    """Satellite 1 is in contact in each (start, end)."""
    contacts = [(0, 1, *span_s) for span_s in spans_s]
    orbits = {"source": "plan", "contacts": contacts, "links": "none"}
    return _world(orbits)


def orbiting_world(**changes):
    orbits = {"source": "walker", "planes": 1, "hours": 24, "stations": [(48.0, 11.0)]}
    return _world(orbits | changes)


def _world(orbits):
    algorithm = {"name": "fedavg", "rounds": 1}
    return build_world(Plan(satellites=1, ground_station=True, algorithm=algorithm, orbits=orbits))


class InContact:
    def __init__(self, world):
        self._contacts = world.contacts

    def path(self, sender, receiver, mission_time_s):
        if self._contacts.is_open(sender, receiver, mission_time_s):
            return RadioPath(signal_dbm=-90.0, delay_s=0.003)
        return None


class Site:
    def __init__(self, bench, folder, world, satellites):
        self.bench, self.folder, self._world, self._satellites = bench, folder, world, satellites
        self.start_utc_s = world.start.timestamp() if world else BENCH_START_UTC_S
        self.archive = Archive(folder / "archive.sqlite", emulated=True)
        self.extension_commands = marker.COMMANDS
        self.station = None
        bench.hosts[0].launch(self._work)
        self.run_for(0.001)

    def utc_s(self):
        return self.start_utc_s + self.bench.loop.now_s - self.bench.ready_s

    async def _work(self, host):
        self.station = station = Station(
            host.endpoint,
            host.store,
            self.archive,
            self.folder,
            self._satellites,
            Almanac(self._world) if self._world else None,
            self.utc_s,
            commands=self.extension_commands,
        )
        try:
            await station.run()
        finally:
            station.close()

    def run_for(self, duration_s):
        self.bench.loop.run_for(duration_s)

    def run_until(self, mission_time_s):
        self.run_for(self.start_utc_s + mission_time_s - self.utc_s())

    def restart(self, down_s=0.1):
        self.bench.hosts[0].power_off()
        self.run_for(down_s)
        self.bench.hosts[0].power_on()
        self.run_for(0.001)

    def queue(self, name, node_id=1, args=None, **options):
        request = views.CommandRequest(node_id=node_id, name=name, args=args or {}, **options)
        return self.station.queue_command(request).id

    def mark(self, serial, **options):
        return self.queue("mark", args={"serial": serial}, **options)

    def marks(self, node_id=1):
        return marks_on(self.bench.boards[node_id])

    def states(self, command_id):
        return [state for state, _ in self.station.command(command_id).history]

    def events(self, kind):
        """The oldest first."""
        return [e.text for e in reversed(self.archive.events(count=10_000)) if e.kind == kind]

    def sent_since(self, time_s, node_id=0):
        return [t for t in self.bench.transmissions if t.sender == node_id and t.start_s > time_s]


def marks_on(board):
    return [int(line.split()[1]) for line in board.console if line.startswith("mark ")]


@contextmanager
def working_site(folder, world=None, satellites=(1,), **options):
    geometry = InContact(world) if world else None
    with Constellation(satellites, [0], extension=MARKER, geometry=geometry, **options) as bench:
        site = Site(bench, folder, world, satellites)
        yield site
    site.archive.close()
