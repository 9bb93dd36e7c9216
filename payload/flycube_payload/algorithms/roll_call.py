"""The server's wait for a round's uploads.

A satellite that misses a round is not waited for again until something comes from it, so a dead
one costs a single timeout.
"""

from collections.abc import Sequence
from contextlib import suppress

from flycube_payload.algorithms.patience import Patience, wait_anew
from flycube_payload.errors import InputError
from flycube_payload.node import Node
from flycube_payload.plan import Plan

UPLOADS = "u/"
_SILENT_WAITS = "silent-waits"
_SLOT = "uploads"


class RollCall:
    def __init__(self, node: Node, plan: Plan) -> None:
        self._node = node
        self._plan = plan
        self._absent: set[int] = set(node.restore("absent", []))

    async def wait(self, name: str, satellites: Sequence[int], timeout_s: float) -> list[int]:
        """Those of `satellites` whose upload `name` is in the inbox when the wait ends."""
        node, settings = self._node, self._plan.algorithm
        last_name, waits = node.restore(_SILENT_WAITS, (name, 0))
        for wait in range(waits if last_name == name else 0, settings.max_silent_polls):
            patience = Patience(node, _SLOT, f"{name}/{wait}", timeout_s)
            with suppress(TimeoutError):
                async with patience.waiting():
                    while awaited := self._awaited(name, satellites):
                        await self._node.receive(name, awaited)
            silent = set(self._awaited(name, satellites)) - self._absent
            self._set_absent(self._absent | silent)
            for satellite in sorted(silent):
                self._node.note(f"Satellite {satellite} did not answer in time, and is left out.")
            if self._anyone_is_left():
                return [sender for sender in satellites if self._node.peek(name, [sender])]
            with node.checkpoint() as step:
                step.save(_SILENT_WAITS, (name, wait + 1))
        with node.checkpoint() as step:
            step.forget(_SILENT_WAITS)
            wait_anew(node, _SLOT)
        raise InputError(
            f"No satellite answered in {settings.max_silent_polls} waits. Check that they run "
            "this mission and are in range, or raise algorithm.reply_timeout_s."
        )

    def _anyone_is_left(self) -> bool:
        """Besides the server, whose rounds by itself would pass for federated ones."""
        others = set(self._plan.satellite_ids) - {self._node.id}
        return not others or not others <= self._absent

    def _awaited(self, name: str, satellites: Sequence[int]) -> list[int]:
        """Also drops the uploads of other rounds, and counts their senders as present."""
        arrived = set()
        for sender in self._plan.satellite_ids:
            if message := self._node.peek(UPLOADS, [sender]):
                self._set_absent(self._absent - {sender})
                if message.name == name or self._drop_until(name, sender):
                    arrived.add(sender)
        excused = self._absent if self._anyone_is_left() else set()
        return [satellite for satellite in satellites if satellite not in arrived | excused]

    def _drop_until(self, name: str, sender: int) -> bool:
        """Whether the upload `name` is behind those dropped."""
        node = self._node
        with node.checkpoint() as step:
            while (message := node.peek(UPLOADS, [sender])) and message.name != name:
                step.discard(message)
                if message.data:
                    node.note(f"Dropped {message.name!r} from node {sender}: its round is over.")
        return message is not None

    def _set_absent(self, absent: set[int]) -> None:
        if absent != self._absent:
            with self._node.checkpoint() as step:
                step.save("absent", sorted(absent))
            self._absent = absent
