"""The server's instructions and their replies, as durable objects of its node."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.supercore.date import now

from flycube_payload import node as nodes
from flycube_payload.aggregate import Vector
from flycube_payload.codecs import DecodingFailure
from flycube_payload.compute import Work
from flycube_payload.errors import InputError
from flycube_payload.flower import records
from flycube_payload.flower.app import satellite_id
from flycube_payload.flower.client import Client
from flycube_payload.flower.head_start import HEAD_START
from flycube_payload.flower.wire import ASKS, REPLIES, Letter, Wire
from flycube_payload.plan import Plan

_STARTS = "flower/starts"
_QUEUED = "flower/queued"


@dataclass
class _Awaited:
    instruction: Message
    topic: str
    expires_s: float
    base: Vector | None
    reply: bytes | None = None


class Post:
    """A message's id is "START/NUMBER/SATELLITE", and its first two parts are its topic."""

    def __init__(self, node: nodes.Node, plan: Plan, own_client: Client | None) -> None:
        self._node = node
        self._plan = plan
        self._satellites = plan.satellite_ids
        self._wire = Wire(plan, plan.flower.use_codec)
        self._own_client = own_client
        self._own_calls: list[asyncio.Task[None]] = []
        self._awaited: dict[str, _Awaited] = {}
        self._topics = 0
        self._queued: list[str] = node.restore(_QUEUED, [])
        self._start: int = node.restore(_STARTS, 0) + 1
        with node.checkpoint() as step:
            step.save(_STARTS, self._start)
        self.forget(())
        if self._start > 1:
            node.note("The ServerApp starts again from its beginning: Flower keeps no checkpoint.")

    async def send(self, messages: Sequence[Message]) -> list[str]:
        """Messages that share their content share one broadcast."""
        groups: dict[tuple[int, str, str, int], list[Message]] = {}
        earlier: list[int] = []
        for message in messages:
            head = message.metadata
            if satellite_id(head.dst_node_id) not in self._satellites:
                raise InputError(f"The ServerApp wrote to node {head.dst_node_id}: there is none.")
            repeat = earlier.count(head.dst_node_id)
            earlier.append(head.dst_node_id)
            key = (id(message.content), head.message_type, head.group_id, repeat)
            groups.setdefault(key, []).append(message)
        for group in groups.values():
            await self._broadcast(group)
        return [message.metadata.message_id for message in messages]

    async def _broadcast(self, group: list[Message]) -> None:
        node, wire, first = self._node, self._wire, group[0]
        letter = Letter(first.content, first.metadata.message_type, first.metadata.group_id)
        work, base = wire.work(records.array_bytes(first.content)), None
        try:
            data = await node.compute("encode", work, partial(wire.pack, letter))
            if wire.is_lossy:
                base = (await node.compute("decode", work, partial(wire.unpack, data))).vector
        except DecodingFailure as failure:
            raise InputError(f"The ServerApp's arrays cannot be coded: {failure}.") from None
        self._topics += 1
        topic, recipients = f"{self._start}/{self._topics}", set()
        for message in group:
            recipients.add(satellite := satellite_id(message.metadata.dst_node_id))
            message.metadata.__dict__["_message_id"] = message_id = f"{topic}/{satellite}"
            expires_s = node.now_s() + message.metadata.ttl
            self._awaited[message_id] = _Awaited(message, topic, expires_s, base)
        self._queued.append(topic)
        with node.checkpoint() as step:
            step.send(recipients - {node.id}, ASKS + topic, data)
            step.save(_QUEUED, self._queued)
        if head_start := HEAD_START.get():
            head_start.sent(self._plan, recipients, letter.message_type, topic, data)
        if node.id in recipients:
            call = asyncio.create_task(self._ask_own(topic, data, self._own_calls[-1:]))
            call.add_done_callback(lambda _: node.wake())
            self._own_calls.append(call)

    async def _ask_own(self, topic: str, data: bytes, before: list[asyncio.Task[None]]) -> None:
        assert self._own_client
        for call in before:
            await call
        reply = await self._own_client.answer(topic, data)
        if awaited := self._awaited.get(f"{topic}/{self._node.id}"):
            awaited.reply = reply

    async def receive(self, ids: Sequence[str], count: int, timeout_s: float) -> list[Message]:
        """Wait until `count` are answered or have expired. Replies are in the order of `ids`."""
        node = self._node
        wanted = {name: self._awaited[name] for name in ids if name in self._awaited}
        end_s = node.now_s() + timeout_s
        while True:
            self._empty_inbox()
            now_s = node.now_s() + 1e-6  # A timer may round to just before its time.
            expiries_s = {
                name: one.expires_s
                for name, one in wanted.items()
                if one.reply is None and one.expires_s > now_s
            }
            if len(wanted) - len(expiries_s) >= min(count, len(wanted)) or now_s >= end_s:
                break
            await node.changed(min(end_s, *expiries_s.values()) - node.now_s())
        ready = {name: one for name, one in wanted.items() if name not in expiries_s}
        self.forget(ready)
        return [await self._open(name, one) for name, one in ready.items()]

    def forget(self, ids: Collection[str]) -> None:
        """Stop waiting for these, and take back each instruction that nobody need answer."""
        for name in ids:
            self._awaited.pop(name, None)
        live = {one.topic for one in self._awaited.values()}
        if dead := [topic for topic in self._queued if topic not in live]:
            self._queued = [topic for topic in self._queued if topic in live]
            with self._node.checkpoint() as step:
                for topic in dead:
                    step.cancel(ASKS + topic)
                step.save(_QUEUED, self._queued)

    def finish(self) -> None:
        self.forget(list(self._awaited))
        self._empty_inbox()

    def stop(self) -> None:
        for call in self._own_calls:
            call.cancel()

    def _empty_inbox(self) -> None:
        while self._own_calls and self._own_calls[0].done():
            self._own_calls.pop(0).result()
        while message := self._node.peek(REPLIES):
            name = f"{message.name.removeprefix(REPLIES)}/{message.sender}"
            if awaited := self._awaited.get(name):
                awaited.reply = message.data
            with self._node.checkpoint() as step:
                step.discard(message)

    async def _open(self, name: str, awaited: _Awaited) -> Message:
        node, data = self._node, awaited.reply
        body: RecordDict | Error = Error(ErrorCode.MESSAGE_UNAVAILABLE, "The message has expired.")
        if data is not None:
            size = len(data) if awaited.base is None else awaited.base.nbytes
            # With the strategy's multiplication and addition for each value.
            work = self._wire.work(size) + Work(2 * size // 4)
            try:
                job = partial(self._wire.unpack, data, awaited.base)
                body = (await node.compute("aggregate", work, job)).body
            except DecodingFailure as failure:
                body = Error(ErrorCode.UNKNOWN, f"The reply was refused: {failure}.")
                node.note(f"Refused the reply to {name}: {failure}.")
        # Flower would reckon the reply's lifetime by the wall clock.
        awaited.instruction.metadata.created_at = now().timestamp()
        reply = Message(body, reply_to=awaited.instruction)
        reply.metadata.__dict__["_message_id"] = f"{name}/reply"
        return reply
