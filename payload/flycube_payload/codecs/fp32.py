"""A model or a delta as it is, at four bytes a parameter."""

import numpy as np

from flycube_payload.aggregate import Pieces, Vector, pieces_of
from flycube_payload.codecs.wire import (
    MAX_NORM,
    DecodingFailure,
    Scheme,
    check_norm,
    header,
    read_header,
    unwrap,
    wrap,
)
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

    def decode(self, data: bytes | memoryview, key: Vector, max_norm: float = MAX_NORM) -> Pieces:
        scheme, body = unwrap(data, self._size)
        if scheme != Scheme.FP32 or len(body) != 4 * self._size:
            raise DecodingFailure("it was made by another codec")
        return _checked(body, max_norm)


class Fp32DeltaCodec:
    """With no CRC, which would cost more than the merge: every object has a SHA-256 already."""

    def __init__(self, size: int) -> None:
        self._size = size
        # Behind an update's header, the pad byte aligns the values. NumPy would else copy them.
        self._header = header(Scheme.FP32_DELTA, size) + b"\0"
        self.encoding_work = self.decoding_work = self.adding_work = Work(flops=2 * size)

    def encode(self, delta: Vector) -> bytes:
        return self._header + np.ascontiguousarray(delta, "<f4").data

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        body = memoryview(data)[len(self._header) :]
        if read_header(data, self._size) != Scheme.FP32_DELTA or len(body) != 4 * self._size:
            raise DecodingFailure("it was made by another codec")
        return _checked(body, max_norm)


def _checked(body: memoryview, max_norm: float) -> Pieces:
    values: Vector = np.frombuffer(body, "<f4")
    check_norm(pieces_of(values), max_norm)
    return pieces_of(values)
