"""A node's copy of a model: kept across reboots, and charged for all that is done to it."""

from functools import partial

import numpy as np

from flycube_payload.aggregate import Pieces, Vector, mix_into, mixing_work, zeros_view
from flycube_payload.codecs import Codec, DecodingFailure
from flycube_payload.codecs.wire import MAX_UPDATE_NORM
from flycube_payload.compute import Work
from flycube_payload.errors import InputError
from flycube_payload.learners import Learner
from flycube_payload.learners.hollow import vector_shape
from flycube_payload.node import Checkpoint, Node


async def first_model(node: Node, learner: Learner) -> Vector:
    return await node.compute("seed", Work(flops=6 * learner.size), learner.first_model)


class Replica:
    def __init__(self, node: Node, name: str, codec: Codec, vector: Vector) -> None:
        self._node = node
        self._name = name
        self._codec = codec
        self.vector = vector

    @classmethod
    async def restore(cls, node: Node, name: str, learner: Learner, codec: Codec) -> "Replica":
        """The last saved copy, or the mission's first model."""
        if (saved := node.restore_bytes(name)) is not None:
            vector = np.frombuffer(saved, np.float32).reshape(vector_shape(learner))
            return cls(node, name, codec, vector.copy())
        return cls(node, name, codec, await first_model(node, learner))

    def save(self, step: Checkpoint) -> None:
        step.save_bytes(self._name, self.vector.data)

    async def sketch(self) -> bytes:
        work = self._codec.pass_work
        return await self._node.compute("encode", work, lambda: self._codec.sketch(self.vector))

    async def encode(self, sketch: bytes, attempt: int) -> bytes:
        work = self._codec.pass_work + self._codec.pass_work
        return await self._node.compute(
            "encode", work, lambda: self._codec.encode(self.vector, sketch, attempt)
        )

    async def decode(self, data: bytes, sender: int) -> Pieces | None:
        """Another node's model, with this one as the key; None, and a note, if that fails."""
        job = partial(self._codec.decode, data, self.vector, MAX_UPDATE_NORM)
        try:
            return await self._node.compute("decode", self._codec.pass_work, job)
        except DecodingFailure as failure:
            self._node.note(f"Could not decode node {sender}'s model: {failure}.")
            return None

    async def mix(self, update: Pieces, share: float) -> None:
        work = self._codec.pass_work + mixing_work(len(self.vector))
        await self._node.compute("aggregate", work, lambda: mix_into(self.vector, update, share))

    async def publish(self) -> bytes:
        """Encode for all nodes, and become exactly what they will decode."""
        work = self._codec.pass_work + self._codec.pass_work
        data = await self._node.compute("encode", work, lambda: self._codec.publish(self.vector))
        try:
            await self.adopt(data)
        except DecodingFailure as failure:
            raise InputError(
                f"Training diverged, and the model is not sent: {failure}. "
                "Lower training.learning_rate."
            ) from None
        return data

    async def adopt(self, published: bytes) -> None:
        """Become the published model, or raise DecodingFailure and stay unchanged."""

        def overwrite() -> None:
            pieces = self._codec.decode(published, zeros_view(len(self.vector)))
            self.vector.fill(0)
            mix_into(self.vector, pieces, 1.0)

        work = self._codec.pass_work + self._codec.pass_work + mixing_work(len(self.vector))
        await self._node.compute("decode", work, overwrite)
