"""A desk and its agents on emulated boards."""

from contextlib import contextmanager

from flycube_hil.flight import make_network
from flycube_payload.compute import ChargedComputer
from flycube_payload.contacts import Schedule
from flycube_payload.orbits.world import build_world
from flycube_tools.steering import MissionAgent, MissionDesk

EPOCH_UTC_S = 1_800_000_000


class Fleet:
    def __init__(self, base, network, contacts, folder):
        self.base, self.network, self.folder = base, network, folder
        self.events = []
        for node_id, host in network.hosts.items():
            schedule = Schedule(contacts, self.now_s)
            network.follow(node_id, schedule)
            host.launch(lambda host, n=node_id, s=schedule: self._pilot(host, n, s).run())

    def _pilot(self, host, node_id, schedule):
        folder, computer = self.folder / str(node_id), ChargedComputer()
        if node_id:
            return MissionAgent(node_id, self.base, host.store, schedule, computer, folder)
        self.desk = MissionDesk(
            folder,
            self.base,
            host.store,
            host.endpoint,
            schedule,
            computer,
            lambda: EPOCH_UTC_S + self.now_s(),
            lambda *event: self.events.append(event),
        )
        return self.desk

    def now_s(self):
        return self.network.loop.now_s - self.network.ready_s

    @property
    def mission(self):
        return self.desk.view().missions[0]

    def run_for(self, duration_s):
        self.network.loop.run_for(duration_s)

    def run_until(self, is_done, limit_s=30_000, step_s=20):
        end_s = self.now_s() + limit_s
        while not is_done():
            assert self.now_s() < end_s, self.events
            self.run_for(step_s)


@contextmanager
def flying(base, folder):
    world = build_world(base)
    link = base.link.model_copy(update={"rate": world.home_rate})
    with make_network("emulated", base.node_ids, link, contacts=world.contacts) as network:
        yield Fleet(base, network, world.contacts, folder)
