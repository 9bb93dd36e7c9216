"""One seed: a tiny mission, commands and parcels through a storm, then in calm."""

import asyncio
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from flycube_bus.dictionary import COMMANDS
from flycube_hil.air import Transmission
from flycube_hil.campaign import marker
from flycube_hil.campaign.ledger import Ledger, Promise
from flycube_hil.campaign.missions import MISSIONS, TracingLearner
from flycube_hil.campaign.parts import AuditedStore
from flycube_hil.campaign.storm import RECORDER_ID, Storm
from flycube_hil.capture import Captured
from flycube_hil.constellation import Constellation, flash_for_bench
from flycube_hil.host import Host
from flycube_hil.link_settings import LinkSettings
from flycube_payload.algorithms import fly_learner
from flycube_payload.compute import ChargedComputer
from flycube_payload.link.keys import Key
from flycube_payload.node import Node, Observer, Weights
from flycube_payload.plan import GROUND_ID
from flycube_payload.supervisor import supervise

#: A run of resets holds a board in safe mode for ten minutes, which this must outlast.
CALM_S = 1200.0
_STORM_S = (3.0, 12.0)
_MISSION_ID = "tiny"
#: Seeds take these in turn. From the slower home, transfers move to a faster rate and back.
_HOME_RATES = ("sf7/500", "sf7/500", "sf7/500", "sf7/500", "sf7/250")
_LOOK_S = 0.25
_COMMAND_TIMEOUT_S = 2.0
_SET_TIME = next(command for command in COMMANDS if command.name == "set_time")
_UTC_S = 1_800_000_000


@dataclass(frozen=True)
class Verdict:
    seed: int
    mission: str
    #: The promise that was broken, and how; None if all held.
    breach: tuple[Promise, str] | None
    fired: Counter[str]
    command_outcomes: Counter[str]
    frames: list[Captured]
    virtual_time_s: float


#: Flashed folders by home rate and node.
Drives = dict[tuple[str, int], Path]


def flash_drives(folder: Path, key: Key) -> Drives:
    """A drive for every node of any mission. Boards only read them, so all seeds share them."""
    extension = Path(marker.__file__).read_bytes()
    node_ids = {node_id for mission in MISSIONS for node_id in mission.plan.node_ids}
    drives = {(rate, n): folder / rate / str(n) for rate in _HOME_RATES for n in node_ids}
    for (rate, node_id), drive in drives.items():
        role = "ground" if node_id == GROUND_ID else "satellite"
        link = LinkSettings(beacon_s=30, rate=rate)
        flash_for_bench(drive, node_id, role, key, link, extension=extension)
    return drives


class Trial(Observer):
    def __init__(self, seed: int, drives: Drives, key: Key) -> None:
        self._seed = seed
        self._mission = MISSIONS[seed % len(MISSIONS)]
        self._plan = plan = self._mission.plan
        self._random = Random(f"trial {seed}")
        self._ledger = Ledger(self._mission.update_share)
        self._stints: dict[tuple[int, bytes], int] = {}
        self._models: dict[int, bytes] = {}
        self._parcels: list[tuple[int, str, list[int]]] = []
        self._frames: list[Captured] = []
        self._outcomes: Counter[str] = Counter()
        self._is_calm = False
        self._unproven = set(plan.node_ids) - {plan.server_id}
        rate = _HOME_RATES[seed // len(MISSIONS) % len(_HOME_RATES)]
        flashed = {node_id: drives[rate, node_id] for node_id in plan.node_ids}
        self._bench = bench = Constellation(
            plan.node_ids, seed=seed, key=key, drives=flashed, with_hosts=False
        )
        stores = {}
        for node_id, board in bench.boards.items():
            random = Random(f"host {seed} {node_id}")
            stores[node_id] = AuditedStore(node_id, self._ledger, random.randbytes(4))
            bench.hosts[node_id] = Host(bench.loop, board.usb, key, stores[node_id], random)
        self._storm = Storm(bench, plan, stores, Random(f"storm {seed}"))
        bench.air.tap = self._tap

    def run(self) -> Verdict:
        bench = self._bench
        try:
            with bench:
                bench.loop.run(self._conduct())
        except Exception:
            self._ledger.expect(False, Promise.PROGRESS, traceback.format_exc())
        return Verdict(
            self._seed,
            self._mission.name,
            self._ledger.breach,
            self._storm.fired,
            self._outcomes,
            self._frames,
            bench.loop.now_s,
        )

    async def _conduct(self) -> None:
        self._post_parcel()
        for node_id, host in self._bench.hosts.items():
            host.launch(partial(self._fly, node_id))
        self._bench.hosts[self._plan.server_id].launch(self._operate)
        storm_s = self._random.uniform(*_STORM_S)
        self._storm.start(storm_s)
        await self._watch(storm_s)
        self._storm.heal()
        self._is_calm = True
        await self._watch(CALM_S)
        waits = self._unfinished()
        self._ledger.expect(not waits, Promise.PROGRESS, f"after {CALM_S:.0f} calm s, {waits}")
        is_agreed = len(set(self._models.values())) == 1
        self._ledger.expect(is_agreed, Promise.PROGRESS, "the nodes hold different results")
        for sender, name, recipients in self._parcels:
            owed = self._bench.stores[sender].undelivered(name)
            self._ledger.acknowledged(sender, name, set(recipients) - set(owed))

    async def _watch(self, duration_s: float) -> None:
        """Until the time is up, a promise is broken, or nothing is left to do."""
        loop = self._bench.loop
        ends_s = loop.now_s + duration_s
        consoles = {node_id: board.console for node_id, board in self._bench.boards.items()}
        while loop.now_s < ends_s and not self._ledger.breach and self._has_work():
            await asyncio.sleep(_LOOK_S)
            self._ledger.audit_commands(consoles)

    def _has_work(self) -> bool:
        if self._is_calm:
            return bool(self._unfinished())
        return len(self._models) < len(self._plan.node_ids)

    def _unfinished(self) -> str:
        living = set(self._plan.node_ids) - self._storm.dead
        if waiting := living - self._models.keys():
            return f"nodes {sorted(waiting)} have no result"
        if deaf := living & self._unproven:
            return f"nodes {sorted(deaf)} take no command"
        for sender, name, _ in self._parcels:
            if sender in living and living & set(self._bench.stores[sender].undelivered(name)):
                return f"node {sender} has not delivered {name!r}"
        return ""

    def _post_parcel(self) -> None:
        """An object that nobody uses up or cancels, and that shares the air with the mission."""
        random = self._random
        sender, *others = random.sample(self._plan.node_ids, len(self._plan.node_ids))
        recipients = others[: random.randint(1, len(others))]
        name = f"{_MISSION_ID}/parcel"
        # The longest are announced first, and the others sent blind.
        size = random.choice([random.randrange(1000), random.randrange(2400)])
        self._bench.stores[sender].post(recipients, name, random.randbytes(size))
        self._parcels.append((sender, name, recipients))

    # What the hosts run

    async def _fly(self, node_id: int, host: Host) -> None:
        node = Node(node_id, _MISSION_ID, host.store, ChargedComputer(), self)
        learner = TracingLearner(node_id, self._stints)
        weights = await supervise(
            node, host.store, lambda _: fly_learner(node, self._plan, learner)
        )
        if host.is_on:
            self._models[node_id] = b"".join(values.tobytes() for values in weights.values())

    async def _operate(self, host: Host) -> None:
        """Command the others by radio in the storm, and each once more in the calm."""
        random = self._random
        while targets := sorted(self._unproven - (self._storm.dead if self._is_calm else set())):
            await asyncio.sleep(random.uniform(0, _LOOK_S if self._is_calm else 2))
            await self._mark(host, random.choice(targets))

    async def _mark(self, host: Host, node_id: int) -> None:
        send = partial(host.endpoint.commander.command, node_id, timeout_s=_COMMAND_TIMEOUT_S)
        was_calm = self._is_calm
        # A timed command goes through nvm, where it could be torn or run again after a reset.
        is_timed = not was_calm and self._random.random() < 0.25
        if is_timed:
            await send(_SET_TIME, [_UTC_S])
        serial = self._ledger.command_issued(node_id)
        result = await send(marker.MARK, [serial], _UTC_S + 1 if is_timed else 0)
        self._ledger.command_ended(serial, result.outcome)
        self._outcomes[result.outcome] += 1
        if was_calm and result.outcome == "done":
            self._unproven.discard(node_id)

    # What the ledger is told

    def _tap(self, sent: Transmission, frame: bytes) -> None:
        is_recording = sent.sender == RECORDER_ID
        self._frames.append(Captured(sent.start_s, frame, is_recording))
        if not is_recording:
            self._ledger.transmitted(frame)
            self._storm.overhear(sent, frame)

    def round_closed(
        self, node_id: int, number: int, weights: Callable[[], Weights], contributors: Sequence[int]
    ) -> None:
        if self._bench.hosts[node_id].is_on:
            self._ledger.round_closed(node_id, number, weights(), len(contributors))
        else:
            self._ledger.round_in_doubt(weights(), len(contributors))
