"""Whole deltas, through a codec for models. The key of a delta is zero."""

from typing import TYPE_CHECKING

from flycube_payload.aggregate import Pieces, Vector, zeros_view
from flycube_payload.codecs.wire import MAX_NORM, check_norm
from flycube_payload.compute import Work

if TYPE_CHECKING:
    from flycube_payload.codecs import Codec


class DenseCodec:
    def __init__(self, codec: "Codec", size: int) -> None:
        self._codec = codec
        self._zeros = zeros_view(size)
        self.encoding_work = Work(flops=2 * codec.pass_work.flops)
        self.decoding_work = Work(flops=4 * codec.pass_work.flops + 2 * size)
        self.adding_work = Work(flops=2 * size)

    def encode(self, delta: Vector) -> bytes:
        return self._codec.publish(delta)

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        # Unpacked twice, since a bad last piece must be found before the first is used.
        check_norm(self._codec.decode(data, self._zeros), max_norm)
        return self._codec.decode(data, self._zeros)
