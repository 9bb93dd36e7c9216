"""Lets a simulation work out replies while their instruction is still on the air.

A satellite takes such a reply only for the very question that it has, and is charged as if it
had done each step itself. So mission time does not depend on it. On board there is no head start.
"""

from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from flwr.app import Error

from flycube_payload.flower.answering import Done, Question
from flycube_payload.plan import Plan

#: From an instruction's topic and bytes, the question as a satellite would have it now.
Foresight = Callable[[str, bytes], Question]


@dataclass(frozen=True)
class Answered:
    """The results of an `Answering`'s steps."""

    message_type: str
    outcome: Done | Error
    reply: bytes

    def decode(self) -> str:
        return self.message_type

    def call(self, counts_flops: bool) -> Done | Error:
        assert not counts_flops
        return self.outcome

    def encode(self) -> bytes:
        return self.reply


class HeadStart(Protocol):
    def join(self, satellite: int, foresee: Foresight, counted_types: Collection[str]) -> None:
        """`counted_types` grows. A call of any other type is left to the satellite."""

    def sent(
        self, plan: Plan, satellites: Collection[int], message_type: str, topic: str, data: bytes
    ) -> None: ...

    def take(self, question: Question) -> Answered | None: ...


HEAD_START: ContextVar[HeadStart | None] = ContextVar("head_start", default=None)
