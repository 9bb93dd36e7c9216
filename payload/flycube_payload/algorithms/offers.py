"""A whole model as one satellite offers it to another, with what its weight depends on."""

from functools import partial
from typing import NamedTuple

import msgpack

from flycube_payload.aggregate import Pieces, Vector, zeros_view
from flycube_payload.algorithms import calls
from flycube_payload.codecs import Codec, DecodingFailure
from flycube_payload.codecs.wire import MAX_UPDATE_NORM
from flycube_payload.node import Message, Node

FORMAT_VERSION = 1
_SHAPE: calls.Shape = {
    "format": int,
    "tiles": range(1, 2**40),
    "degree": range(2**16),
    "model": bytes,
}


class Standing(NamedTuple):
    tiles: int
    #: How many neighbours were sent this model.
    degree: int


class Offers:
    def __init__(self, node: Node, codec: Codec) -> None:
        self._node = node
        self._codec = codec
        self._work = codec.pass_work + codec.pass_work

    async def pack(self, model: Vector, standing: Standing) -> bytes:
        coded = await self._node.compute("encode", self._work, partial(self._codec.publish, model))
        data: bytes = msgpack.packb(
            {"format": FORMAT_VERSION, **standing._asdict(), "model": coded}
        )
        return data

    async def unpack(self, message: Message, size: int) -> tuple[Standing, Pieces] | None:
        """None, and a note, for a message that is unfit for use."""
        try:
            body = calls.read(message, _SHAPE)
            if body["format"] != FORMAT_VERSION:
                raise calls.Malformed(f"it has format {body['format']}, not {FORMAT_VERSION}")
            job = partial(self._codec.decode, body["model"], zeros_view(size), MAX_UPDATE_NORM)
            pieces = await self._node.compute("decode", self._work, job)
        except (calls.Malformed, DecodingFailure) as reason:
            self._node.note(f"Refused {message.name!r} from node {message.sender}: {reason}.")
            return None
        return Standing(body["tiles"], body["degree"]), pieces
