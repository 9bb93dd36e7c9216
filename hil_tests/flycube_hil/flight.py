"""Flies one program on every node in virtual time, with scripted deaths and reboots."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, Literal, Protocol

from flycube_hil.air import Transmission
from flycube_hil.clock import VirtualLoop
from flycube_hil.constellation import Constellation
from flycube_hil.geometry import Geometry, scene
from flycube_hil.link_settings import LinkSettings
from flycube_hil.modelled import ModelledNetwork
from flycube_hil.modelled.optical import OpticalNetwork
from flycube_hil.modelled.paper import PaperNetwork
from flycube_payload.compute import ChargedComputer, Computer, Result, Work
from flycube_payload.contacts import ContactPlan, Schedule
from flycube_payload.link.outbox import Hold
from flycube_payload.node import Node, Observer
from flycube_payload.orbits.snapshots import Snapshots
from flycube_payload.plan import GROUND_ID
from flycube_payload.power.planner import Gauge, Planner
from flycube_payload.relay import Relay
from flycube_payload.store import Store
from flycube_payload.supervisor import supervise

#: How long a host takes to come back. An assumption.
REBOOT_S = 30.0


class Network(Protocol):
    """Moves objects between the stores by itself. Mission time counts from `ready_s`."""

    @property
    def loop(self) -> VirtualLoop: ...
    @property
    def stores(self) -> Mapping[int, Store]: ...
    @property
    def ready_s(self) -> float: ...
    @property
    def transmissions(self) -> Sequence[Transmission]: ...

    def follow(self, node_id: int, schedule: Schedule) -> None:
        """Have this node's link call peers only in their contacts."""

    def reboot(self, node_id: int) -> None: ...

    def fit_battery(self, node_id: int, voltage_mv: Callable[[], float]) -> Gauge:
        """Returns how the node's payload reads it."""

    def hold_transfers(self, node_id: int, hold: Hold) -> None: ...
    def set_low_power(self, node_id: int, is_low: bool) -> None: ...
    def set_powered(self, node_id: int, is_on: bool) -> None: ...


def make_network(
    fidelity: Literal["emulated", "modelled", "paper"],
    node_ids: Sequence[int],
    link: LinkSettings | None = None,
    seed: int = 0,
    contacts: ContactPlan | None = None,
    geometry: Geometry | None = None,
    dead: Collection[int] = (),
    lasers: Snapshots | None = None,
) -> AbstractContextManager[Network]:
    link = link or LinkSettings()
    if lasers:
        return OpticalNetwork(node_ids, scene(link, dead=dead), lasers)
    geometry = scene(link, contacts, geometry, dead)
    if fidelity == "paper":
        return PaperNetwork(node_ids, geometry, link.message_loss, seed)
    living = [node_id for node_id in node_ids if node_id not in dead]
    satellites = [node_id for node_id in living if node_id != GROUND_ID]
    stations = [node_id for node_id in living if node_id == GROUND_ID]
    kind = ModelledNetwork if fidelity == "modelled" else Constellation
    return kind(satellites, stations, link, seed, geometry=geometry)


@dataclass(frozen=True, kw_only=True)
class SkippingComputer(ChargedComputer):
    """Gives the same times sooner: most jobs end before anything else happens."""

    loop: VirtualLoop

    async def run(self, work: Work, job: Callable[[], Result]) -> Result:
        if self.loop.skip(self.profile.duration_s(work)):
            return job()
        return await super().run(work, job)


class Flight(Generic[Result]):
    def __init__(
        self,
        network: Network,
        program: Callable[[Node], Awaitable[Result]],
        *,
        mission_id: str = "test",
        contacts: ContactPlan | None = None,
        relays: bool = True,
        dead: Collection[int] = (),
        reboots: Sequence[tuple[int, float]] = (),
        computer: Computer | None = None,
        observer: Observer | None = None,
        computers: Mapping[int, Computer] | None = None,
        planners: Mapping[int, Planner] | None = None,
    ) -> None:
        """`reboots` are (node, mission second). A node without its own has `computer`."""
        self._computers = computers or {}
        self._planners = planners or {}
        self._unpowered: set[int] = set()
        self._network = network
        self._program = program
        self._mission_id = mission_id
        self._relays = relays
        self._computer = computer or ChargedComputer()
        self._observer = observer
        self._tasks: dict[int, list[asyncio.Task[None]]] = {}
        self._finished = asyncio.Event()
        self.living = [node_id for node_id in network.stores if node_id not in dead]
        self.results: dict[int, Result] = {}
        self._schedules = {n: Schedule(contacts, self.now_s) for n in self.living if contacts}
        for node_id, schedule in self._schedules.items():
            network.follow(node_id, schedule)
        for node_id in self.living:
            self._start(node_id)
        for node_id, at_s in reboots:
            network.loop.call_at(network.ready_s + at_s, self._reboot, node_id)

    def now_s(self) -> float:
        return self._network.loop.now_s - self._network.ready_s

    def run(self, duration_s: float) -> bool:
        """Go on for at most this long. True once every living node has returned."""

        async def wait() -> bool:
            try:
                await asyncio.wait_for(self._finished.wait(), duration_s)
            except TimeoutError:
                return False
            return True

        return self._network.loop.run(wait())

    def stop(self) -> None:
        """End `run` as if every node had returned."""
        self._finished.set()

    def cut_power(self, node_id: int) -> None:
        self._unpowered.add(node_id)
        for task in self._tasks.pop(node_id, ()):
            task.cancel()
        self._network.set_powered(node_id, False)

    def restore_power(self, node_id: int) -> None:
        self._unpowered.discard(node_id)
        self._network.set_powered(node_id, True)
        self._network.loop.call_later(REBOOT_S, self._start, node_id)

    def _start(self, node_id: int) -> None:
        if node_id in self._unpowered or node_id in self._tasks:
            return
        loop, store = self._network.loop, self._network.stores[node_id]
        schedule = self._schedules.get(node_id)
        computer = self._computers.get(node_id, self._computer)
        planner = self._planners.get(node_id)
        node = Node(node_id, self._mission_id, store, computer, self._observer, schedule, planner)
        self._tasks[node_id] = [loop.spawn(self._fly(node, store))]
        if schedule and self._relays:
            relay = Relay(node_id, self._mission_id, store, schedule)
            self._tasks[node_id].append(loop.spawn(relay.run()))

    async def _fly(self, node: Node, store: Store) -> None:
        self.results[node.id] = await supervise(node, store, self._program)
        if len(self.results) == len(self.living):
            self._finished.set()

    def _reboot(self, node_id: int) -> None:
        if tasks := self._tasks.pop(node_id, None):
            for task in tasks:
                task.cancel()
            self._network.reboot(node_id)
            self._network.loop.call_later(REBOOT_S, self._start, node_id)
