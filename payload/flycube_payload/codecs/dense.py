"""Whole deltas, through a codec for models. The key of a delta is zero."""

from typing import TYPE_CHECKING

from flycube_payload.aggregate import Pieces, Vector, zeros_view
from flycube_payload.codecs.wire import check_range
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

    def decode(self, data: bytes | memoryview) -> Pieces:
        # Unpacked twice, since a bad last piece must be found before the first is used.
        for _, values in self._codec.decode(data, self._zeros):
            check_range(values)
        return self._codec.decode(data, self._zeros)
