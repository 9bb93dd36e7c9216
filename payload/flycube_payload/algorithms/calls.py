"""Questions and answers between two nodes, which survive a reboot of either.

Answers stay in the inbox until `hang_up`. After a reboot the caller simply asks its questions
again: those already answered return at once, and none is sent twice.
"""

import asyncio
from typing import Any

import msgpack

from flycube_payload.node import Checkpoint, Message, Node

QUESTIONS = "ask/"
_ANSWERS = "answer/"


async def ask(node: Node, peer: int, topic: str, body: dict[str, Any], timeout_s: float) -> Any:
    """The peer's answer, or TimeoutError. A topic must be used only once in a mission."""
    asked = node.restore("asked", [])
    if topic not in asked:
        with node.checkpoint() as step:
            step.send([peer], QUESTIONS + topic, msgpack.packb(body))
            step.save("asked", [*asked, topic])
    async with asyncio.timeout(timeout_s):
        return msgpack.unpackb((await node.receive(_ANSWERS + topic, [peer])).data)


def hang_up(node: Node, step: Checkpoint) -> None:
    """Withdraw open questions and drop all answers, late ones to earlier calls included."""
    for topic in node.restore("asked", []):
        step.cancel(QUESTIONS + topic)
    step.forget("asked")
    while message := node.peek(_ANSWERS):
        step.discard(message)


def answer(node: Node, step: Checkpoint, question: Message, body: object) -> None:
    withdraw_answer(node, step)  # A new question means that nobody awaits the last answer.
    name = _ANSWERS + question.name.removeprefix(QUESTIONS)
    step.send([question.sender], name, msgpack.packb(body))
    step.save("answered", name)
    step.discard(question)


def withdraw_answer(node: Node, step: Checkpoint) -> None:
    if name := node.restore("answered"):
        step.cancel(name)
