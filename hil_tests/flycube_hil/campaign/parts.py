"""Stand-ins for a disk, a flash block, a cable and the sky, each with a way to go wrong."""

import sqlite3
from collections.abc import Callable

from flycube_hil.campaign.ledger import Ledger
from flycube_hil.geometry import Geometry, Path
from flycube_hil.peripherals import Nvm
from flycube_hil.processor import Processor
from flycube_hil.usb import HostWrite, UsbHost
from flycube_payload.store import Store


def disk_full_error() -> sqlite3.OperationalError:
    error = sqlite3.OperationalError("database or disk is full")
    error.sqlite_errorcode = sqlite3.SQLITE_FULL
    return error


class AuditedStore(Store):
    """The real store in memory. The ledger sees it after each commit."""

    def __init__(self, node_id: int, ledger: Ledger, salt: bytes) -> None:
        self._node_id = node_id
        self._ledger = ledger
        self._used: list[tuple[int, str]] = []
        #: Whether a commit reaches the disk. It may also raise the disk's error.
        self.lands: Callable[[], bool] = lambda: True
        super().__init__(salt=salt)

    def discard(self, sender: int, name: str) -> None:
        self._used.append((sender, name))
        super().discard(sender, name)

    def _commit(self) -> None:
        used, self._used = self._used, []
        if self.lands():
            super()._commit()
            self._ledger.audit(self._node_id, self, used)


class WatchedNvm(Nvm):
    def __init__(self, processor: Processor, on_write: Callable[[], None]) -> None:
        super().__init__(processor)
        self._on_write = on_write

    def __setitem__(self, index: object, value: object) -> None:
        self._on_write()
        super().__setitem__(index, value)


class NoisyCable:
    def __init__(self, host: UsbHost, garble: Callable[[bytes], bytes]) -> None:
        self._host = host
        self._garble = garble

    def attach(self, write: HostWrite) -> None:
        self._host.attach(lambda data: write(self._garble(data)))

    def detach(self) -> None:
        self._host.detach()

    def feed(self, data: bytes) -> None:
        self._host.feed(self._garble(data))


class Horizon:
    """Hides some nodes from all others."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.hidden: set[int] = set()

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        if sender in self.hidden or receiver in self.hidden:
            return None
        return self._geometry.path(sender, receiver, mission_time_s)
