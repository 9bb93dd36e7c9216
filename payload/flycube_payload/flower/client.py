"""A satellite's ClientApp, and what its calls are charged.

Operations are counted in a satellite's first call for each type of message. Later calls are
charged that, in proportion to the examples that they report.
"""

import sys
from contextlib import redirect_stdout
from functools import partial

from flwr.app import Error, Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode

from flycube_payload.codecs import DecodingFailure
from flycube_payload.compute import Work
from flycube_payload.flower import records
from flycube_payload.flower.app import App, flower_id, seeded
from flycube_payload.flower.wire import Letter, Wire
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream

_STATE = "flower/state"
_COSTS = "flower/costs"
#: A dense network's operations for each parameter and example.
_FORWARD_FLOPS, _TRAINING_FLOPS = 2, 6


def is_training(message_type: str) -> bool:
    return message_type.partition(".")[0] == MessageType.TRAIN


class Client:
    def __init__(self, node: Node, plan: Plan, app: App) -> None:
        self._node = node
        self._seed = plan.seed
        self._app = app
        self._client_app = app.client()
        self._wire = Wire(plan, plan.flower.use_codec)
        self._exact = Wire(plan, use_codec=False)
        #: By type of message, the operations for each example.
        self._costs: dict[str, float] = node.restore(_COSTS, {})
        #: The start of the ServerApp that `context.state` belongs to, and that state.
        self._start, self._state = node.restore(_STATE, ("", b""))

    async def answer(self, topic: str, data: bytes) -> bytes:
        """The reply to an instruction, or Flower's error reply. Then call `save`."""
        node, wire = self._node, self._wire
        if (start := topic.partition("/")[0]) != self._start:
            self._start, self._state = start, b""
        try:
            ask = await node.compute("decode", wire.work(len(data)), partial(wire.unpack, data))
            activity = "train" if is_training(ask.message_type) else "evaluate"
            # Only the reply tells how much was done, so virtual time passes after the call.
            body, work = await node.compute(activity, Work(), partial(self._call, topic, ask))
            await node.compute(activity, work, lambda: None)
            if isinstance(body, RecordDict):
                job = partial(wire.pack, Letter(body), ask.vector)
                return await node.compute("encode", wire.work(records.array_bytes(body)), job)
        except DecodingFailure as failure:
            body = Error(ErrorCode.UNKNOWN, f"A message could not be coded: {failure}")
        node.note(f"The ClientApp's reply is an error: {body.reason}")
        return wire.pack(Letter(body))

    def save(self, step: Checkpoint) -> None:
        step.save(_STATE, (self._start, self._state))
        step.save(_COSTS, self._costs)

    def _call(self, topic: str, ask: Letter) -> tuple[RecordDict | Error, Work]:
        assert isinstance(ask.body, RecordDict)
        satellite, kind = self._node.id, ask.message_type
        parameters = records.array_bytes(ask.body) // 4
        state = self._exact.unpack(self._state).body if self._state else RecordDict()
        assert isinstance(state, RecordDict)
        context = self._app.client_context(satellite, state)
        try:
            message = Message(ask.body, flower_id(satellite), kind, group_id=ask.group_id)
            message.metadata.__dict__["_message_id"] = f"{topic}/{satellite}"
            random = stream(self._seed, "flower", satellite, topic.partition("/")[2])
            with seeded(random), redirect_stdout(sys.stderr):
                if kind in self._costs or "torch" not in sys.modules:
                    reply, counted = self._client_app(message, context), 0
                else:
                    from flycube_payload.models.flops import FlopCounter

                    with FlopCounter() as counter:
                        reply = self._client_app(message, context)
                    counted = counter.forward.total + counter.backward.total * is_training(kind)
                    counted *= counter.forward.products > 0
            if reply.has_error():
                return reply.error, Work()
            examples = records.examples(reply.content)
            self._state = self._exact.pack(Letter(context.state)) if context.state else b""
        except Exception as error:
            reason = f"{type(error)}:<'{error}'>"  # As Flower words it.
            return Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), Work()
        dense = parameters * (_TRAINING_FLOPS if is_training(kind) else _FORWARD_FLOPS)
        cost = self._costs.setdefault(kind, counted / max(1, examples) or dense)
        return reply.content, Work(cost * max(1, examples), examples)
