"""Codecs for hollow vectors: a real codec's work and lengths, with bytes that say nothing."""

from typing import TYPE_CHECKING

import numpy as np

from flycube_payload.aggregate import Pieces, Vector
from flycube_payload.codecs.wire import MAX_NORM
from flycube_payload.seeds import stream

if TYPE_CHECKING:
    from flycube_payload.codecs import Codec, DeltaCodec


def _specimen(size: int, purpose: str) -> Vector:
    """What the real codec codes once, to give the lengths. Only sparse ones depend on it."""
    return stream(0, "specimen", purpose).standard_normal(size, np.float32) / np.float32(100)


class HollowCodec:
    """Every model decodes at the first attempt."""

    def __init__(self, real: "Codec", size: int) -> None:
        self.pass_work = real.pass_work
        self.attempts = real.attempts
        model = _specimen(size, "model")
        sketch = real.sketch(model + _specimen(size, "delta"))
        self._sketch = bytes(len(sketch))
        self._encoded = bytes(len(real.encode(model, sketch)))
        self._published = bytes(len(real.publish(model)))

    def sketch(self, key: Vector) -> bytes:
        return self._sketch

    def encode(self, model: Vector, sketch: bytes, attempt: int = 0) -> bytes:
        return self._encoded

    def publish(self, model: Vector) -> bytes:
        return self._published

    def decode(self, data: bytes | memoryview, key: Vector, max_norm: float = MAX_NORM) -> Pieces:
        return iter(())


class HollowDeltaCodec:
    def __init__(self, real: "DeltaCodec", size: int) -> None:
        self.encoding_work = real.encoding_work
        self.decoding_work = real.decoding_work
        self.adding_work = real.adding_work
        self._encoded = bytes(len(real.encode(_specimen(size, "delta"))))

    def encode(self, delta: Vector) -> bytes:
        return self._encoded

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        return iter(())
