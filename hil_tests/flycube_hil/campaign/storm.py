"""One seed's faults: a random subset of them, each at a random strength, until `heal`."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from random import Random

from flycube_bus.frames import BROADCAST
from flycube_hil.air import Transmission
from flycube_hil.campaign.parts import (
    AuditedStore,
    Horizon,
    NoisyCable,
    WatchedNvm,
    disk_full_error,
)
from flycube_hil.constellation import Constellation
from flycube_hil.peripherals import NVM_WRITE_S
from flycube_payload.plan import GROUND_ID, Plan

#: At full strength, the chance that a fault takes a frame, a write or a piece of USB traffic.
_CHANCES = {
    "loss": 0.4,
    "corruption": 0.2,
    "duplicate": 0.25,
    "replay": 0.25,
    "torn_nvm": 0.9,
    "torn_write": 0.08,
    "usb_garbage": 0.08,
}
#: At full strength, how many times a fault strikes at a moment of its own.
_EPISODES = {
    "loss_burst": 4,
    "closed_window": 3,
    "bus_reset": 4,
    "brown_out": 2,
    "pi_reset": 4,
    "ground_reset": 3,
    "full_disk": 4,
    "dead_satellite": 1,
}
FAULTS = (*_CHANCES, *_EPISODES)
#: The transmitter of recorded frames. No node has this id.
RECORDER_ID = BROADCAST
_CHANCE_OF_EACH_FAULT = 0.35
_LONGEST_EPISODE_S = 4.0
_LONGEST_HOST_BOOT_S = 1.5


class Storm:
    def __init__(
        self, bench: Constellation, plan: Plan, stores: Mapping[int, AuditedStore], random: Random
    ) -> None:
        """Build it before the boards boot, since it replaces parts of them."""
        self._bench = bench
        self._plan = plan
        self._random = random
        self._strengths: dict[str, float] = {}
        self._full_disks: set[int] = set()
        self._in_loss_burst = False
        self._horizon = bench.air.geometry = Horizon(bench.air.geometry)
        #: Each fault that really struck something, and how often.
        self.fired: Counter[str] = Counter()
        self.dead: set[int] = set()
        bench.air.tamper = self._tamper
        for node_id, board in bench.boards.items():
            board.nvm = WatchedNvm(board.processor, partial(self._nvm_written, node_id))
            bench.hosts[node_id].cable = partial(NoisyCable, garble=self._garble)
            stores[node_id].lands = partial(self._commit_lands, node_id)

    def start(self, duration_s: float) -> None:
        random = self._random
        self._strengths = {
            fault: random.uniform(0.1, 1)
            for fault in FAULTS
            if random.random() < _CHANCE_OF_EACH_FAULT
        }
        for fault, most in _EPISODES.items():
            if fault in self._strengths:
                for _ in range(max(1, round(most * self._strengths[fault]))):
                    # Most come early, while the mission is busiest.
                    delay_s = random.triangular(0, duration_s, 0)
                    self._later(delay_s, partial(self._strike, fault))

    def heal(self) -> None:
        """End every fault. A dead satellite comes back in half of the seeds."""
        self._strengths = {}
        self._full_disks.clear()
        self._horizon.hidden.clear()
        self._in_loss_burst = False
        if self.dead and self._random.random() < 0.5:
            node_id = self.dead.pop()
            self._bench.boards[node_id].reset()
            self._boot_host(node_id)

    def _later(self, delay_s: float, action: Callable[[], object]) -> None:
        self._bench.loop.schedule(self._bench.loop.now_s + delay_s, action)

    def _fires(self, fault: str) -> bool:
        strength = self._strengths.get(fault)
        if strength and self._random.random() < strength * _CHANCES[fault]:
            self.fired[fault] += 1
            return True
        return False

    # The air and the cable

    def _tamper(self, receiver: int, frame: bytes) -> bytes | None:
        if self._in_loss_burst:
            self.fired["loss_burst"] += 1
            return None
        if self._fires("loss"):
            return None
        return self._damage(frame) if self._fires("corruption") else frame

    def _damage(self, data: bytes) -> bytes:
        random = self._random
        at = random.randrange(len(data))
        flipped = bytes([data[at] ^ random.randrange(1, 256)])
        middle = random.choice([flipped, flipped, b"", random.randbytes(random.randrange(2, 20))])
        return (data[:at] + middle + data[at + 1 :])[: max(len(data), 255)]

    def _garble(self, data: bytes) -> bytes:
        return self._damage(data) if data and self._fires("usb_garbage") else data

    def overhear(self, sent: Transmission, frame: bytes) -> None:
        """Record a node's frame, to send it again at once or much later."""
        if sent.sender in self._horizon.hidden:
            self.fired["closed_window"] += 1
        airtime_s = sent.end_s - sent.start_s
        waveform = self._bench.boards[sent.sender].radio.waveform
        again = partial(self._bench.air.transmit, RECORDER_ID, frame, waveform, airtime_s)
        if self._fires("duplicate"):
            self._later(airtime_s + self._random.uniform(0.002, 0.1), again)
        if self._fires("replay"):
            self._later(airtime_s + self._random.uniform(0.1, 2 * _LONGEST_EPISODE_S), again)

    # Power and storage

    def _commit_lands(self, node_id: int) -> bool:
        # After a cut the host's code runs on to its next await, with no disk and no port.
        if not self._bench.hosts[node_id].is_on:
            return False
        if node_id in self._full_disks:
            self.fired["full_disk"] += 1
            raise disk_full_error()
        if self._fires("torn_write"):
            self._reset_host(node_id)
            return self._random.random() < 0.5
        return True

    def _nvm_written(self, node_id: int) -> None:
        if self._fires("torn_nvm"):
            self._later(
                self._random.uniform(0.4, 1) * NVM_WRITE_S, partial(self._reset_bus, node_id)
            )

    def _reset_bus(self, node_id: int, safe_mode_reason: str | None = None) -> None:
        if node_id not in self.dead:
            self._bench.boards[node_id].reset(safe_mode_reason)

    def _reset_host(self, node_id: int) -> None:
        self._bench.hosts[node_id].power_off()
        self._later(
            self._random.uniform(0.05, _LONGEST_HOST_BOOT_S), partial(self._boot_host, node_id)
        )

    def _boot_host(self, node_id: int) -> None:
        host = self._bench.hosts[node_id]
        if not host.is_on and node_id not in self.dead:
            host.power_on()

    # Episodes

    def _strike(self, fault: str) -> None:
        if fault not in self._strengths:
            return
        plan, random = self._plan, self._random
        living = [node_id for node_id in plan.node_ids if node_id not in self.dead]
        node_id = random.choice(living)
        for_a_while = partial(self._later, random.uniform(0.1, _LONGEST_EPISODE_S))
        match fault:
            # These three are counted when they meet a frame or a write.
            case "loss_burst":
                self._in_loss_burst = True
                self._later(
                    random.uniform(0.05, 1), partial(setattr, self, "_in_loss_burst", False)
                )
                return
            case "closed_window" | "full_disk":
                afflicted = self._full_disks if fault == "full_disk" else self._horizon.hidden
                afflicted.add(node_id)
                for_a_while(partial(afflicted.discard, node_id))
                return
            case "bus_reset":
                self._reset_bus(node_id)
            case "brown_out":
                self._reset_bus(node_id, "BROWNOUT")
            case "pi_reset":
                self._reset_host(random.choice([other for other in living if other != GROUND_ID]))
            case "ground_reset":
                if not plan.ground_station:
                    return
                self._reset_host(GROUND_ID)
            case "dead_satellite":
                node_id = random.choice([other for other in living if other != plan.server_id])
                self.dead.add(node_id)
                self._bench.boards[node_id].power_off()
                self._bench.hosts[node_id].power_off()
        self.fired[fault] += 1
