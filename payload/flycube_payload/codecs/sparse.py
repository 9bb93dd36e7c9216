"""Sparse ternary deltas: the few entries that hold most of a delta's energy.

An entry moves one value, or a *run* of neighbours by the same amount. A dense layer on a feature
map changes alike at all of the map's pixels, which single values would need hundreds to say.
"""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from flycube_payload.aggregate import PIECE_VALUES, Pieces, Vector, pieces_of
from flycube_payload.codecs.bitstream import BitReader, BitWriter, Integers
from flycube_payload.codecs.ternary import TernaryCode
from flycube_payload.codecs.wire import MAX_NORM, DecodingFailure, Scheme, check_norm, unwrap, wrap
from flycube_payload.compute import Work

#: Runs lie end to end from each tensor's start.
RUN_VALUES = 64
# For each entry: choosing it and the order of its code, and spreading it over bits.
_ENCODE_FLOPS = 300
_DECODE_FLOPS = 200


def largest(values: Vector, count: int) -> Integers:
    """The ascending positions of the `count` largest magnitudes above zero, found in one pass."""
    kept, floor = np.empty(0, np.int64), np.float32(0)
    for place, piece in pieces_of(values):
        kept = np.concatenate((kept, place.start + np.flatnonzero(np.abs(piece) > floor)))
        is_last = place.stop >= len(values)
        if len(kept) > (count if is_last else 2 * count):
            kept = kept[np.argpartition(np.abs(values[kept]), -count)[-count:]]
            floor = np.abs(values[kept[0]])
    return np.sort(kept)


class SparseCodec:
    def __init__(self, tensor_sizes: Sequence[int], density: float) -> None:
        sizes = np.array(tensor_sizes, np.int64)
        self._size = sum(tensor_sizes)
        self._count = math.ceil(density * self._size)
        self._run_counts = sizes // RUN_VALUES
        self._singles, self._runs = TernaryCode(sizes), TernaryCode(self._run_counts)
        self.encoding_work = Work(flops=4 * self._size + _ENCODE_FLOPS * self._count)
        self.decoding_work = Work(flops=_DECODE_FLOPS * self._count)
        self.adding_work = Work(flops=4 * min(self._count * RUN_VALUES, self._count + self._size))

    def encode(self, delta: Vector) -> bytes:
        means = self._run_means(delta)
        singles, runs = largest(delta, self._count), largest(means, self._count)
        strengths = np.concatenate((delta[singles], means[runs] * math.sqrt(RUN_VALUES)))
        chosen = largest(strengths, self._count)
        is_run = chosen >= len(singles)
        singles, runs = singles[chosen[~is_run]], runs[chosen[is_run] - len(singles)]
        values = delta[singles]
        if len(runs):  # A value inside a chosen run needs only what the run leaves.
            starts = self._run_starts(runs)
            nearest = np.searchsorted(starts, singles, "right") - 1
            is_inside = (nearest >= 0) & (singles < starts[nearest] + RUN_VALUES)
            values[is_inside] -= means[runs[nearest[is_inside]]]
        writer = BitWriter()
        self._singles.write(writer, singles, values)
        self._runs.write(writer, runs, means[runs])
        return wrap(Scheme.SPARSE, self._size, [writer.finish()])

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        scheme, body = unwrap(data, self._size)
        if scheme != Scheme.SPARSE:
            raise DecodingFailure("it was made by another codec")
        reader = BitReader(body)
        singles, runs = self._singles.read(reader), self._runs.read(reader)
        reader.finish()
        check_norm(iter([singles, (runs[0], runs[1] * math.sqrt(RUN_VALUES))]), max_norm)
        return chain([singles], self._spread(*runs))

    def _run_means(self, delta: Vector) -> Vector:
        return np.concatenate(
            [
                delta[start : start + count * RUN_VALUES].reshape(count, RUN_VALUES).mean(1)
                for start, count in zip(self._singles.starts, self._run_counts, strict=True)
            ]
        )

    def _run_starts(self, runs: Integers) -> Integers:
        tensors = self._runs.tensors_of(runs)
        offsets: Integers = (runs - self._runs.starts[tensors]) * RUN_VALUES
        return self._singles.starts[tensors] + offsets

    def _spread(self, runs: Integers, values: Vector) -> Pieces:
        starts, batch = self._run_starts(runs), PIECE_VALUES // RUN_VALUES
        for first in range(0, len(runs), batch):
            positions = starts[first : first + batch, None] + np.arange(RUN_VALUES)
            yield positions.ravel(), np.repeat(values[first : first + batch], RUN_VALUES)
