"""A satellite's ClientApp, and what its calls are charged.

Operations are counted in a satellite's first call for each type of message. Later calls are
charged that, in proportion to the examples that they report.
"""

from functools import partial

from flwr.app import Error
from flwr.common.constant import ErrorCode

from flycube_payload.codecs import DecodingFailure
from flycube_payload.compute import Work
from flycube_payload.flower.answering import Answerer, Answering, Done, Question, is_training
from flycube_payload.flower.app import App
from flycube_payload.flower.head_start import HEAD_START, Answered
from flycube_payload.flower.wire import Letter
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan

_STATE = "flower/state"
_COSTS = "flower/costs"


class Client:
    def __init__(self, node: Node, plan: Plan, app: App) -> None:
        self._node = node
        self._answerer = Answerer(plan, app)
        #: By type of message, the operations for each example.
        self._costs: dict[str, float] = node.restore(_COSTS, {})
        #: The start of the ServerApp that `context.state` belongs to, and that state.
        self._start, self._state = node.restore(_STATE, ("", b""))
        if head_start := HEAD_START.get():
            head_start.join(node.id, self._question, self._costs.keys())

    async def answer(self, topic: str, data: bytes) -> bytes:
        """The reply to an instruction, or Flower's error reply. Then call `save`."""
        node, wire, question = self._node, self._answerer.wire, self._question(topic, data)
        self._start, self._state = topic.partition("/")[0], question.state
        head_start = HEAD_START.get()
        steps: Answered | Answering | None = head_start.take(question) if head_start else None
        steps = steps or Answering(self._answerer, question)
        try:
            kind = await node.compute("decode", wire.work(len(data)), steps.decode)
            activity = "train" if is_training(kind) else "evaluate"
            # Only the reply tells how much was done, so virtual time passes after the call.
            call = partial(steps.call, kind not in self._costs)
            outcome, work = await node.compute(activity, Work(), call), Work()
            if isinstance(outcome, Done):
                self._state = outcome.state
                cost = self._costs.setdefault(kind, outcome.flops_per_example)
                work = Work(cost * max(1, outcome.examples), outcome.examples)
            await node.compute(activity, work, lambda: None)
            if isinstance(outcome, Done):
                return await node.compute("encode", wire.work(outcome.array_bytes), steps.encode)
        except DecodingFailure as failure:
            outcome = Error(ErrorCode.UNKNOWN, f"A message could not be coded: {failure}")
        node.note(f"The ClientApp's reply is an error: {outcome.reason}")
        return wire.pack(Letter(outcome))

    def save(self, step: Checkpoint) -> None:
        step.save(_STATE, (self._start, self._state))
        step.save(_COSTS, self._costs)

    def _question(self, topic: str, data: bytes) -> Question:
        state = self._state if topic.partition("/")[0] == self._start else b""
        return Question(self._node.id, topic, data, state)
