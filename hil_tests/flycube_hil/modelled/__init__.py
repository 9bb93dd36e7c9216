"""The `modelled` fidelity: real stores and objects, and the link's timing without its frames."""

from collections.abc import Sequence
from random import Random
from typing import Self

from flycube_hil.air import Transmission
from flycube_hil.geometry import Geometry, scene
from flycube_hil.link_settings import LinkSettings
from flycube_hil.modelled.buses import ModelledBuses
from flycube_hil.modelled.medium import Medium
from flycube_hil.modelled.message_loss import MessageLoss
from flycube_hil.modelled.sender import ModelledSender
from flycube_hil.modelled.timing import BEACON_BYTES, Timing
from flycube_payload.contacts import Schedule
from flycube_payload.link.outbox import Hold


class ModelledNetwork(ModelledBuses):
    """Stands where a `Constellation` does."""

    def __init__(
        self,
        satellites: Sequence[int],
        stations: Sequence[int] = (),
        link: LinkSettings | None = None,
        seed: int = 0,
        *,
        geometry: Geometry | None = None,
    ) -> None:
        super().__init__((*stations, *satellites))
        link = link or LinkSettings()
        self._satellites = satellites
        self._timing = Timing(link)
        self._beacons = 0
        self.medium = Medium(self.loop, geometry or scene(link), satellites, self.silent)
        self.senders = {
            node_id: ModelledSender(
                node_id,
                self.stores,
                self.medium,
                self._timing,
                Random(f"link {seed} {node_id}"),
                MessageLoss(link.message_loss, seed, node_id),
            )
            for node_id in self.stores
        }

    @property
    def transmissions(self) -> list[Transmission]:
        """One entry for each burst. Beacons are entered only when asked for, so idling is free."""
        now_s = self.loop.now_s
        due = round(now_s / self._timing.beacon_period_s) - self._beacons
        if due:
            self._beacons += due
            start_s = now_s - due * self._timing.airtime_s(BEACON_BYTES, self._timing.home)
            self.medium.transmissions += [
                Transmission(node_id, start_s, now_s, due * BEACON_BYTES)
                for node_id in self._satellites
                if node_id not in self.silent
            ]
        return self.medium.transmissions

    @property
    def bytes_on_air(self) -> int:
        return sum(entry.size for entry in self.transmissions)

    def follow(self, node_id: int, schedule: Schedule) -> None:
        self.senders[node_id].follow(node_id, schedule)

    def hold_transfers(self, node_id: int, hold: Hold) -> None:
        self.senders[node_id].hold = hold

    def reboot(self, node_id: int) -> None:
        """The real link resumes where it was, so the modelled one simply goes on."""

    def __enter__(self) -> Self:
        for sender in self.senders.values():
            self.loop.spawn(sender.run())
        return self
