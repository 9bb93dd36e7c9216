"""How a model becomes bytes.

A codec may lean on the *key*, a similar model that the receiver already holds. The receiver
describes its key in a short *sketch*, from which the sender judges how far apart they are.
"""

from typing import Protocol

from flycube_payload.aggregate import Pieces, Vector
from flycube_payload.codecs.fp32 import Fp32Codec
from flycube_payload.codecs.lattice import LatticeCodec
from flycube_payload.codecs.wire import DecodingFailure
from flycube_payload.compute import Work
from flycube_payload.plan import Plan

__all__ = ["Codec", "DecodingFailure", "make_codec"]


class Codec(Protocol):
    @property
    def pass_work(self) -> Work:
        """The cost of one pass over a model: to sketch, encode, check or unpack it."""

    @property
    def attempts(self) -> int:
        """How many tries are worth making. The last does not depend on the key."""

    def sketch(self, key: Vector) -> bytes: ...

    def encode(self, model: Vector, sketch: bytes, attempt: int = 0) -> bytes:
        """Two passes. `attempt` counts the receiver's failures to decode this model."""

    def publish(self, model: Vector) -> bytes:
        """Two passes. Encodes for a key of zeros, so that all receivers get the same bits."""

    def decode(self, data: bytes, key: Vector) -> Pieces:
        """Check all of `data` in one pass, or raise DecodingFailure. Iterating is a second pass.

        A piece depends only on its own place in `key`, so it may be merged there at once.
        """


def make_codec(plan: Plan, size: int) -> Codec:
    if plan.codec.name == "fp32":
        return Fp32Codec(size)
    return LatticeCodec(size, plan.codec, plan.seed)
