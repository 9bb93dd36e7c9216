"""The server's wait for a round's uploads.

A satellite that misses a round is not waited for again until something comes from it, so a dead
one costs a single timeout.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from flycube_payload.errors import InputError
from flycube_payload.node import Node
from flycube_payload.plan import Plan

UPLOADS = "u/"


class RollCall:
    def __init__(self, node: Node, plan: Plan) -> None:
        self._node = node
        self._plan = plan
        self._absent: set[int] = set(node.restore("absent", []))

    async def wait(self, name: str, satellites: Sequence[int]) -> list[int]:
        """Those of `satellites` whose upload `name` is in the inbox when the wait ends."""
        settings = self._plan.algorithm
        for _ in range(settings.max_silent_polls):
            with suppress(TimeoutError):
                async with asyncio.timeout(settings.reply_timeout_s):
                    while awaited := self._awaited(name, satellites):
                        await self._node.receive(name, awaited)
            silent = set(self._awaited(name, satellites)) - self._absent
            self._set_absent(self._absent | silent)
            for satellite in sorted(silent):
                self._node.note(f"Satellite {satellite} did not answer in time, and is left out.")
            if self._anyone_is_left():
                return [sender for sender in satellites if self._node.peek(name, [sender])]
        raise InputError(
            f"No satellite answered in {settings.max_silent_polls} waits. Check that they run "
            "this mission and are in range, or raise algorithm.reply_timeout_s."
        )

    def _anyone_is_left(self) -> bool:
        return len(self._absent) < self._plan.satellites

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
