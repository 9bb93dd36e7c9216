"""What stands in for the boards' handling of power, where no firmware runs."""

from collections.abc import Callable

from flycube_payload.power.battery import READING_STEP_MV
from flycube_payload.power.planner import Gauge

#: How often a sender looks whether its bus relays again.
SILENT_RETRY_S = 10.0


class ModelledBuses:
    def __init__(self) -> None:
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
