"""What the desk and an agent both do: fly one node as the standing orders say."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flycube_payload.compute import Computer, Work
from flycube_payload.contacts import Schedule
from flycube_payload.node import Node, Observer, Weights
from flycube_payload.power.planner import Planner
from flycube_payload.relay import Relay
from flycube_payload.store import Store, StoreFull
from flycube_payload.supervisor import supervise
from flycube_tools.mission import Mission
from flycube_tools.steering.fitting import Settings, fitted
from flycube_tools.steering.orders import Order, Packed, reason_of
from flycube_tools.steering.parking import park, unpark
from flycube_tools.workload import Workload

RETRY_FULL_S = 30.0
# With no "/", so that making room on a full disk does not take it for an old mission's.
_STANDING = "steering-standing"

Duty = Callable[[], Coroutine[Any, Any, None]]


class Standing(Packed):
    #: The latest order to run, pause or stop.
    flight: Order | None = None
    #: That flight has finished, or failed, on this node.
    has_ended: bool = False
    #: The order behind the model in use.
    in_use: Order | None = None


@lru_cache(maxsize=2)
def _shared_workload(key: str, mission_json: str) -> Workload:
    """Nodes in one process share their tiles. A new mission's `key` has them read anew."""
    return Workload.prepare(Mission.model_validate_json(mission_json), on_board=True)


def _labelling_id(order: Order) -> str:
    """Apart from the mission's own names, since a model stays in use after those are dropped."""
    return f"{order.key}t"


class Pilot(Observer, ABC):
    """All that it goes by is in the store, so it can be made anew after a power cut."""

    def __init__(
        self,
        node_id: int,
        base: Mission,
        store: Store,
        schedule: Schedule | None,
        computer: Computer,
        out: Path | None = None,
    ) -> None:
        if out:
            out.mkdir(parents=True, exist_ok=True)
        self._node_id = node_id
        self._base = base
        self._store = store
        self._schedule = schedule
        self._computer = computer
        self.planner: Planner | None = None
        self._out = out
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @abstractmethod
    async def _read_inbox(self) -> None:
        """Act on each steering message that is held."""

    @abstractmethod
    def _finished(self, order: Order, workload: Workload, weights: Weights) -> None:
        """Keep the final model. Called inside the `_editing` that ends the flight."""

    @abstractmethod
    def _failed(self, order: Order, reason: str) -> None:
        """Make it known. Called inside the `_editing` that ends the flight."""

    @abstractmethod
    def _weights_in_use(self) -> Weights:
        """What this node labels new tiles with."""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                wait_s = None
                try:
                    await self._read_inbox()
                except StoreFull:
                    wait_s = RETRY_FULL_S
                duties = self._duties()
                self._cancel(self._tasks.keys() - duties.keys())
                for name, duty in duties.items():
                    if name not in self._tasks:
                        self._tasks[name] = group.create_task(duty())
                await self._store.changed(wait_s)

    @property
    def _standing(self) -> Standing:
        return Standing.restore(self._store, _STANDING) or Standing()

    def _stand(self, **changes: object) -> None:
        self._store.save(_STANDING, self._standing.model_copy(update=changes).pack())

    def _obey(self, order: Order) -> None:
        """Run, pause or stop. The mission that flew before is dropped."""
        store, standing = self._store, self._standing
        is_same = standing.flight is not None and standing.flight.key == order.key
        # At once, lest it queue something more. If the write is refused, `run` starts it again.
        self._cancel(self._flight_duties(standing))
        store.wake()
        with store.transaction():
            if standing.flight and not is_same:
                store.forget_mission(standing.flight.key)
            if order.action == "run":
                unpark(store, order.key)
            elif order.action == "pause":
                park(store, order.key)
            else:
                store.forget_mission(order.key)
            self._stand(flight=order, has_ended=is_same and standing.has_ended)

    def _put_in_use(self, order: Order) -> None:
        earlier = self._standing.in_use
        if earlier and earlier.key != order.key:
            self._store.forget_mission(_labelling_id(earlier))
        self._stand(in_use=order.model_copy(update={"model": b""}))

    def _duties(self) -> dict[str, Duty]:
        """What should be running now. A duty is restarted only when its name changes."""
        standing = self._standing
        duties = self._flight_duties(standing)
        if standing.in_use and self._base.data.new_tiles:
            duties[f"label {standing.in_use.serial}"] = partial(self._label, standing.in_use)
        return duties

    def _flight_duties(self, standing: Standing) -> dict[str, Duty]:
        duties: dict[str, Duty] = {}
        if (flight := standing.flight) and flight.action == "run":
            if not standing.has_ended:
                duties[f"fly {flight.serial}"] = partial(self._fly, flight)
            # Also after the end, since others' results may have to pass through here.
            if self._schedule and self._base.orbits.relay:
                relay = Relay(self._node_id, flight.key, self._store, self._schedule)
                duties[f"relay {flight.serial}"] = relay.run
        return duties

    def _cancel(self, names: Iterable[str]) -> None:
        for name in sorted(self._tasks.keys() & names):
            self._tasks.pop(name).cancel()

    async def _workload(self, key: str, settings: Settings) -> Workload:
        mission_json = fitted(self._base, settings).model_dump_json()
        return await self._computer.run(Work(), partial(_shared_workload, key, mission_json))

    def _node(self, mission_id: str) -> Node:
        return Node(
            self._node_id,
            mission_id,
            self._store,
            self._computer,
            self,
            self._schedule,
            self.planner,
        )

    def _editing(self) -> AbstractContextManager[object]:
        return self._store.transaction()

    async def _write_when_room(self, write: Callable[[], None]) -> None:
        while True:
            with suppress(StoreFull):
                with self._editing():
                    write()
                return
            await asyncio.sleep(RETRY_FULL_S)

    async def _fly(self, order: Order) -> None:
        async def learn(node: Node) -> None:
            workload = await self._workload(order.key, order.settings)
            weights = await self._learn(workload, node)
            with self._editing():
                self._stand(has_ended=True)
                self._finished(order, workload, weights)

        def give_up(reason: str) -> None:
            self._stand(has_ended=True)
            self._failed(order, reason)

        try:
            await supervise(self._node(order.key), self._store, learn)
        except Exception as error:  # Whatever a mission does, the next order must be heard.
            await self._write_when_room(partial(give_up, reason_of(error)))

    async def _learn(self, workload: Workload, node: Node) -> Weights:
        return await workload.learn(node)

    async def _label(self, order: Order) -> None:
        # Not under `supervise`, which would make room by dropping the mission in flight.
        node = self._node(_labelling_id(order))
        try:
            workload = await self._workload(order.key, order.settings)
            while labeller := workload.labeller(node, self._weights_in_use(), self._out):
                with suppress(StoreFull):
                    await labeller.keep_reporting()
                await asyncio.sleep(RETRY_FULL_S)
        except Exception as error:
            node.note(f"New tiles are no longer labelled. {reason_of(error)}")
