"""What stands in for the boards where no firmware runs: a clock, stores and power switches."""

from collections.abc import Callable, Iterable
from typing import Self

from flycube_hil.clock import VirtualLoop
from flycube_hil.modelled.memory_store import MemoryStore
from flycube_payload.power.battery import READING_STEP_MV
from flycube_payload.power.planner import Gauge

#: How often a sender looks whether its bus relays again.
SILENT_RETRY_S = 10.0


class ModelledBuses:
    ready_s = 0.0

    def __init__(self, node_ids: Iterable[int]) -> None:
        self.loop = VirtualLoop()
        self.stores = {node_id: MemoryStore() for node_id in node_ids}
        #: Off or in low power, so that they neither send nor acknowledge.
        self.silent: set[int] = set()

    def fit_battery(self, node_id: int, voltage_mv: Callable[[], float]) -> Gauge:
        async def read_mv() -> int:
            if node_id in self.silent:
                return 0
            return int(voltage_mv() // READING_STEP_MV * READING_STEP_MV)

        return read_mv

    def set_low_power(self, node_id: int, is_low: bool) -> None:
        (self.silent.add if is_low else self.silent.discard)(node_id)

    def set_powered(self, node_id: int, is_on: bool) -> None:
        self.set_low_power(node_id, not is_on)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.loop.close()
        finally:
            for store in self.stores.values():
                store.close()
