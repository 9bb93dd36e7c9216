"""Questions and answers between two nodes, which survive a reboot of either.

Answers stay in the inbox until `hang_up`. After a reboot the caller simply asks its questions
again: those already answered return at once, and none is sent twice.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgpack

from flycube_payload.algorithms.patience import Patience
from flycube_payload.codecs import DecodingFailure
from flycube_payload.errors import InputError
from flycube_payload.node import Checkpoint, Message, Node

QUESTIONS = "ask/"
_ANSWERS = "answer/"

Body = dict[str, Any]
#: A body's fields, each with its type or the range of its integers.
Shape = Mapping[str, type | range]


class Malformed(Exception):
    """A peer's message is not of the shape that the algorithm expects."""


def read(message: Message, *shapes: Shape) -> Body:
    """The message's body, which has exactly one of these shapes, or Malformed."""
    try:
        body = msgpack.unpackb(message.data)
    except ValueError:
        raise Malformed("it is not msgpack") from None
    if isinstance(body, dict) and any(_fits(body, shape) for shape in shapes):
        return body
    raise Malformed("its fields are not those expected")


def _fits(body: Body, shape: Shape) -> bool:
    return body.keys() == shape.keys() and all(
        type(body[name]) is int and body[name] in kind
        if isinstance(kind, range)
        else type(body[name]) is kind
        for name, kind in shape.items()
    )


def refuse(node: Node, message: Message, reason: Exception) -> None:
    """Drop a message for good, so that a reboot does not meet it again."""
    with node.checkpoint() as step:
        step.discard(message)
    node.note(f"Refused {message.name!r} from node {message.sender}: {reason}.")


@contextmanager
def must_follow(node: Node, message: Message) -> Iterator[None]:
    """Around decoding a broadcast. No other will come, so a refused one stays for a restart."""
    try:
        yield
    except DecodingFailure as reason:
        raise InputError(
            f"Node {node.id} refused {message.name!r} from node {message.sender}: {reason}. "
            "It keeps its last good model, and cannot go on. "
            "Check that both run the same release and mission."
        ) from None


async def see_delivered(node: Node, names: Iterable[str], timeout_s: float) -> None:
    """Wait until all nodes hold the objects that make up the result, or note that some do not."""
    names = list(names)
    try:
        async with Patience(node, "delivery", "".join(names[-1:]), timeout_s).waiting():
            for name in names:
                await node.delivered(name)
    except TimeoutError:
        node.note("The result has not reached every satellite, and stays queued.")


async def ask(
    node: Node, peer: int, topic: str, body: Body, answer_shape: Shape, timeout_s: float
) -> Body:
    """The peer's answer, TimeoutError or Malformed. Use a topic only once in a mission."""
    asked = node.restore("asked", [])
    if topic not in asked:
        with node.checkpoint() as step:
            step.send([peer], QUESTIONS + topic, msgpack.packb(body))
            step.save("asked", [*asked, topic])
    async with Patience(node, "answer", topic, timeout_s).waiting():
        return read(await node.receive(_ANSWERS + topic, [peer]), answer_shape)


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
