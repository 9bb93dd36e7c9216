"""How a model, or a change to one, becomes bytes.

A `DeltaCodec` is for changes to a model that both ends hold exactly. A `Codec` is for models, and
may lean on the *key*, a similar one that the receiver already holds. The receiver
describes its key in a short *sketch*, from which the sender judges how far apart they are.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from flycube_payload.aggregate import Pieces, Vector
from flycube_payload.codecs.dense import DenseCodec
from flycube_payload.codecs.fp32 import Fp32Codec, Fp32DeltaCodec
from flycube_payload.codecs.hollow import HollowCodec, HollowDeltaCodec
from flycube_payload.codecs.lattice import LatticeCodec
from flycube_payload.codecs.sparse import SparseCodec
from flycube_payload.codecs.wire import MAX_NORM, DecodingFailure
from flycube_payload.compute import Work
from flycube_payload.plan import Plan
from flycube_payload.settings.exchange import CodecSettings

__all__ = ["Codec", "DecodingFailure", "DeltaCodec", "make_codec", "make_delta_codec"]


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

    def decode(self, data: bytes | memoryview, key: Vector, max_norm: float = MAX_NORM) -> Pieces:
        """Check all of `data` in one pass, or raise DecodingFailure. Iterating is a second pass.

        A piece depends only on its own place in `key`, so it may be merged there at once.
        """


class DeltaCodec(Protocol):
    """It may leave out as much as it likes: `SharedModel` sends the rest in later rounds."""

    @property
    def encoding_work(self) -> Work: ...

    @property
    def decoding_work(self) -> Work:
        """The cost of checking and unpacking a delta."""

    @property
    def adding_work(self) -> Work:
        """The cost of adding an unpacked delta to a vector."""

    def encode(self, delta: Vector) -> bytes: ...

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        """The same bits on every processor, or DecodingFailure before any piece is given."""


def make_delta_codec(plan: Plan, tensor_sizes: Sequence[int], density: float) -> DeltaCodec:
    if plan.timing_only:
        return _hollow_delta_codec(plan.codec.model_dump_json(), tuple(tensor_sizes), density)
    if "codec.name" in plan.own_code:
        from flycube_payload.codecs.own import OwnCodec

        return OwnCodec(plan.codec, tensor_sizes)
    size = sum(tensor_sizes)
    if plan.codec.name == "sparse":
        return SparseCodec(tensor_sizes, density)
    if plan.codec.name == "fp32":
        return Fp32DeltaCodec(size)
    return DenseCodec(LatticeCodec(size, plan.codec, plan.seed, min_published_bits=0), size)


def make_codec(plan: Plan, size: int) -> Codec:
    """A whole model is never sparse, so a codec for deltas only leaves it to the lattice."""
    if plan.timing_only:
        return _hollow_codec(plan.codec.model_dump_json(), size)
    if plan.codec.name == "fp32":
        return Fp32Codec(size)
    return LatticeCodec(size, plan.codec, plan.seed)


@lru_cache(maxsize=16)
def _hollow_delta_codec(settings: str, tensor_sizes: tuple[int, ...], density: float) -> DeltaCodec:
    real = make_delta_codec(_plan_with(settings), tensor_sizes, density)
    return HollowDeltaCodec(real, sum(tensor_sizes))


@lru_cache(maxsize=16)
def _hollow_codec(settings: str, size: int) -> Codec:
    return HollowCodec(make_codec(_plan_with(settings), size), size)


def _plan_with(codec_json: str) -> Plan:
    return Plan.model_construct(codec=CodecSettings.model_validate_json(codec_json))
