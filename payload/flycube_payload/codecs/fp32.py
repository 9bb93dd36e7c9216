"""A model as it is, at four bytes a parameter."""

import numpy as np

from flycube_payload.aggregate import Pieces, Vector, pieces_of
from flycube_payload.codecs.wire import DecodingFailure, Scheme, unwrap, wrap
from flycube_payload.compute import Work


class Fp32Codec:
    attempts = 1

    def __init__(self, size: int) -> None:
        self._size = size
        self.pass_work = Work(flops=2 * size)

    def sketch(self, key: Vector) -> bytes:
        return b""

    def encode(self, model: Vector, sketch: bytes, attempt: int = 0) -> bytes:
        return self.publish(model)

    def publish(self, model: Vector) -> bytes:
        return wrap(Scheme.FP32, self._size, [np.ascontiguousarray(model, "<f4").data])

    def decode(self, data: bytes | memoryview, key: Vector) -> Pieces:
        scheme, body = unwrap(data, self._size)
        if scheme != Scheme.FP32 or len(body) != 4 * self._size:
            raise DecodingFailure("it was made by another codec")
        values: Vector = np.frombuffer(body, "<f4")
        if not all(np.isfinite(piece).all() for _, piece in pieces_of(values)):
            raise DecodingFailure("it holds values that are not finite")
        return pieces_of(values)
