"""An outside record of what was sent, stored, acknowledged and run, held to the promises."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import StrEnum

import numpy as np

from flycube_bus import frames
from flycube_hil.campaign.marker import console_line
from flycube_payload.link import objects
from flycube_payload.node import Weights
from flycube_payload.store import Store

#: Far above a quantiser's noise, and far below what a second helping adds.
_SHARE_TOLERANCE = 0.1


class Promise(StrEnum):
    COMMAND_ONCE = "no command runs twice"
    OBJECT_WHOLE = "no partial or damaged object is used"
    UPDATE_ONCE = "no update counts twice"
    OBJECT_KEPT = "an acknowledged object is never lost"
    PROGRESS = "the mission finishes once faults stop"


class Ledger:
    """Records the first breach and raises nothing, as the code under test might catch that."""

    def __init__(self, update_share: Callable[[int], float]) -> None:
        self._update_share = update_share
        #: For each stint in the shared model, its share in the round that brought it in.
        self._doubtful_shares: dict[int, float] = {}
        self._shares: dict[int, float] = {}
        self._posted: dict[tuple[int, str], set[bytes]] = defaultdict(set)
        self._seen_outgoing: set[tuple[int, int]] = set()
        self._names: dict[tuple[int, bytes], str] = {}
        #: For each node, (sender, name) of what it holds now, and of all that it ever has.
        self._held: dict[int, set[tuple[int, str]]] = defaultdict(set)
        self._arrived: dict[int, set[tuple[int, str]]] = defaultdict(set)
        self._last_round: dict[int, int] = defaultdict(int)
        #: Each command's addressee and outcome, by serial number.
        self._commands: list[tuple[int, str]] = []
        self.breach: tuple[Promise, str] | None = None

    def expect(self, holds: bool, promise: Promise, otherwise: str) -> None:
        if not holds and self.breach is None:
            self.breach = (promise, otherwise)

    def audit(self, node_id: int, store: Store, used: Collection[tuple[int, str]]) -> None:
        """Look at a store after a commit, in which its algorithm used up `used`."""
        for item in store.outgoing():
            if (node_id, item.id) not in self._seen_outgoing:
                self._seen_outgoing.add((node_id, item.id))
                data = store.outgoing_data(item.id)
                self._posted[node_id, item.name].add(data)
                self._names[node_id, objects.pack(item.name, data, store.salt)[1]] = item.name
        before, held = self._held[node_id], set(store.incoming())
        for sender, name in sorted(held - before):
            what = f"{name!r} from node {sender} reached node {node_id}"
            is_whole = store.incoming_data(sender, name) in self._posted[sender, name]
            self.expect(is_whole, Promise.OBJECT_WHOLE, f"{what} not as it was sent")
            is_new = (sender, name) not in self._arrived[node_id]
            self.expect(is_new, Promise.UPDATE_ONCE, f"{what} a second time")
        lost = sorted(before - held - set(used))
        self.expect(not lost, Promise.OBJECT_KEPT, f"node {node_id} dropped {lost} unused")
        self._held[node_id] = held
        self._arrived[node_id] |= held

    def transmitted(self, frame: bytes) -> None:
        to, sender, kind = frame[: frames.HEADER_SIZE]
        digest = frame[frames.HEADER_SIZE :][: objects.DIGEST_BYTES]
        if kind == frames.COMPLETE and (name := self._names.get((to, digest))):
            self.acknowledged(to, name, [sender])

    def acknowledged(self, sender: int, name: str, recipients: Iterable[int]) -> None:
        for node_id in recipients:
            self.expect(
                (sender, name) in self._arrived[node_id],
                Promise.OBJECT_KEPT,
                f"node {node_id} acknowledged {name!r} from node {sender}, and has not stored it",
            )

    def round_in_doubt(self, weights: Weights, contributors: int) -> None:
        """Its node lost power in the commit. If that landed, later models carry these shares."""
        (shares,) = weights.values()
        for stint in set(np.flatnonzero(shares > _SHARE_TOLERANCE).tolist()) - self._shares.keys():
            self._doubtful_shares[stint] = self._update_share(contributors)

    def round_closed(self, node_id: int, number: int, weights: Weights, contributors: int) -> None:
        is_new = number > self._last_round[node_id]
        self.expect(is_new, Promise.UPDATE_ONCE, f"node {node_id} closed round {number} again")
        self._last_round[node_id] = number
        (shares,) = weights.values()
        for stint in np.flatnonzero(shares > _SHARE_TOLERANCE).tolist():
            share = max(self._update_share(contributors), self._doubtful_shares.get(stint, 0))
            allowed = self._shares.setdefault(stint, share)
            self.expect(
                shares[stint] <= allowed + _SHARE_TOLERANCE,
                Promise.UPDATE_ONCE,
                f"one update weighs {shares[stint]:.2f} after round {number}",
            )

    def command_issued(self, node_id: int) -> int:
        """Its serial number. The outcome stays unknown if its sender loses power."""
        self._commands.append((node_id, "unknown"))
        return len(self._commands) - 1

    def command_ended(self, serial: int, outcome: str) -> None:
        self._commands[serial] = (self._commands[serial][0], outcome)

    def audit_commands(self, consoles: Mapping[int, Sequence[str]]) -> None:
        printed = {node_id: Counter(lines) for node_id, lines in consoles.items()}
        allowed_runs = {"done": (1,), "unknown": (0, 1), "scheduled": (0, 1)}
        for serial, (addressee, outcome) in enumerate(self._commands):
            for node_id, lines in printed.items():
                runs = lines[console_line(serial)]
                self.expect(
                    runs in (allowed_runs.get(outcome, (0,)) if node_id == addressee else (0,)),
                    Promise.COMMAND_ONCE,
                    f"command {serial} to node {addressee} is {outcome}, "
                    f"and ran {runs} times on node {node_id}",
                )
