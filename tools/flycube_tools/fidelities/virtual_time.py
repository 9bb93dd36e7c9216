"""The `emulated` and `modelled` fidelities: every node in one process, in virtual time."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from flycube_hil.clock import VirtualLoop
from flycube_hil.constellation import Constellation
from flycube_hil.modelled import ModelledNetwork
from flycube_payload.compute import ChargedComputer
from flycube_payload.node import Node, Observer, Weights
from flycube_payload.store import Store
from flycube_payload.supervisor import supervise
from flycube_tools.fidelities import Outcome, out_of_time
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.workload import Workload

_PROGRESS_INTERVAL_S = 5.0


class Transmission(Protocol):
    @property
    def sender(self) -> int: ...
    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...
    @property
    def size(self) -> int: ...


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


class _LoggingObserver(Observer):
    def __init__(self, network: Network, logbook: Logbook) -> None:
        self._network = network
        self._logbook = logbook
        self._logged_frames = len(network.transmissions)

    def catch_up(self) -> float:
        """Log the frames sent since the last call, and return the mission time."""
        ready_s = self._network.ready_s
        for frame in self._network.transmissions[self._logged_frames :]:
            self._logbook.sent(
                frame.sender, frame.start_s - ready_s, frame.end_s - ready_s, frame.size
            )
            self._logged_frames += 1
        self._logbook.advance(self._network.loop.time() - ready_s)
        return self._logbook.now_s

    def computed(self, node_id: int, activity: str, start_s: float, end_s: float) -> None:
        ready_s = self._network.ready_s
        self._logbook.computed(node_id, activity, start_s - ready_s, end_s - ready_s)

    def round_closed(
        self, node_id: int, number: int, weights: Callable[[], Weights], contributors: Sequence[int]
    ) -> None:
        self._logbook.round_closed(number, self.catch_up(), weights, contributors)

    def noted(self, node_id: int, text: str) -> None:
        self._logbook.noted(node_id, self.catch_up(), text)


def fly_in_virtual_time(
    mission: Mission, workload: Workload, logbook: Logbook, network: Network
) -> Outcome:
    observer = _LoggingObserver(network, logbook)
    computer = ChargedComputer(mission.compute_profile)
    models: dict[int, Weights] = {}

    async def fly_node(node_id: int) -> None:
        store = network.stores[node_id]
        node = Node(node_id, workload.mission_id, store, computer, observer)
        models[node_id] = await supervise(node, store, workload.fly)

    async def watch() -> Outcome:
        # A node that raises stops the loop, and its error comes out of `run`.
        flying = {network.loop.spawn(fly_node(node_id)) for node_id in mission.node_ids}
        while flying:
            left_s = mission.time_limit_s - observer.catch_up()
            if left_s < 1e-6:
                raise out_of_time(mission, logbook, models)
            done, flying = await asyncio.wait(flying, timeout=min(left_s, _PROGRESS_INTERVAL_S))
            for task in done:
                task.result()
        return Outcome(observer.catch_up(), models)

    return network.loop.run(watch())


def fly_mission(mission: Mission, workload: Workload, logbook: Logbook) -> Outcome:
    kind = ModelledNetwork if mission.fidelity == "modelled" else Constellation
    stations = [node_id for node_id in mission.node_ids if node_id not in mission.satellite_ids]
    with kind(mission.satellite_ids, stations, mission.link, mission.seed) as network:
        return fly_in_virtual_time(mission, workload, logbook, network)
