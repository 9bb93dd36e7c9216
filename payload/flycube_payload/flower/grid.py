"""Flower's Grid over a node. Its methods are called from the ServerApp's thread."""

import math
from collections.abc import Iterable
from functools import partial

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run, RunNotRunningException

from flycube_payload.flower.app import RUN_ID, flower_id
from flycube_payload.flower.lockstep import Lockstep
from flycube_payload.flower.post import Post
from flycube_payload.flower.rounds import Rounds
from flycube_payload.plan import Plan

#: An app's own sleep takes no mission time, so a pull that finds nothing waits up to this long.
_POLL_S = 60.0


class MissionGrid(Grid):
    def __init__(self, plan: Plan, lockstep: Lockstep, post: Post, rounds: Rounds) -> None:
        self._node_ids = [flower_id(satellite) for satellite in plan.satellite_ids]
        self._lockstep = lockstep
        self._post = post
        self._rounds = rounds
        self._run = Run.create_empty(RUN_ID)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        """Every satellite, in contact or not: a message waits for its window."""
        if self._lockstep.has_ended:
            raise RunNotRunningException  # Ends a legacy server's polling thread.
        return list(self._node_ids)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        return self._lockstep.call(partial(self._push, list(messages)))

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        # Sorted, since apps keep ids in sets, whose order changes from process to process.
        return self._lockstep.call(partial(self._pull, sorted(message_ids), 1, _POLL_S))

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        timeout_s = math.inf if timeout is None else timeout
        return self._lockstep.call(partial(self._exchange, list(messages), timeout_s))

    async def _push(self, messages: list[Message]) -> list[str]:
        self._rounds.sending(messages)
        return await self._post.send(messages)

    async def _pull(self, ids: list[str], count: int, timeout_s: float) -> list[Message]:
        replies = await self._post.receive(ids, count, timeout_s)
        self._rounds.received(replies)
        return replies

    async def _exchange(self, messages: list[Message], timeout_s: float) -> list[Message]:
        ids = await self._push(messages)
        replies = await self._pull(ids, len(ids), timeout_s)
        self._post.forget(ids)
        return replies
