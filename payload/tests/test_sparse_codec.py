"""The sparse codec and its bit stream."""

import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flycube_payload.aggregate import PIECE_VALUES, add_into
from flycube_payload.codecs import DecodingFailure
from flycube_payload.codecs.bitstream import BitReader, BitWriter
from flycube_payload.codecs.sparse import RUN_VALUES, SparseCodec, largest
from flycube_payload.codecs.wire import MAX_DELTA, Scheme, unwrap, wrap

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)
tensor_sizes = st.lists(st.integers(0, 300), min_size=1, max_size=5).filter(sum)


def layered(sizes, seed):
    """Heavy tails, and a scale and an offset for each tensor."""
    random = np.random.default_rng(seed)
    scales = 10 ** random.uniform(-6, 3, len(sizes))
    parts = [(random.standard_t(3, size) + random.normal()) for size in sizes]
    return (np.concatenate(parts) * np.repeat(scales, sizes)).astype(np.float32)


def decoded(codec, data, size):
    total = np.zeros(size, np.float32)
    add_into(total, codec.decode(data), 1)
    return total


@seeded
@given(st.lists(st.tuples(st.integers(0, 2**32), st.integers(0, 31))))
def test_integers_survive_the_bit_stream(pairs):
    values, orders = np.array(pairs, np.int64).reshape(-1, 2).T
    writer = BitWriter()
    writer.golomb(values, orders)
    writer.fixed(values, orders)
    reader = BitReader(memoryview(writer.finish()))
    np.testing.assert_array_equal(reader.golomb(len(values), orders), values)
    np.testing.assert_array_equal(reader.fixed(len(values), orders), values % 2**orders)
    reader.finish()


@settings(seeded, max_examples=15)
@given(st.integers(1, 3 * PIECE_VALUES), st.integers(1, 2 * PIECE_VALUES), seeds)
def test_one_pass_finds_the_largest(size, count, seed):
    values = layered([size // 3, size - size // 3], seed)
    found = np.abs(values[largest(values, count)])
    np.testing.assert_array_equal(np.sort(found), np.sort(np.abs(values))[-count:])


@seeded
@given(tensor_sizes, st.floats(0.001, 1), seeds)
def test_what_is_left_is_less_than_the_delta(sizes, density, seed):
    codec, delta = SparseCodec(sizes, density), layered(sizes, seed)
    left = delta - decoded(codec, codec.encode(delta), len(delta))
    assert np.linalg.norm(left.astype(float)) < np.linalg.norm(delta.astype(float))


def test_each_tensor_has_its_magnitude_and_runs_move_together():
    delta = np.zeros(10 + 5 * RUN_VALUES, np.float32)
    delta[[0, 9, 11, -1]] = 8, -8, 0.5, -0.5
    delta[10 + RUN_VALUES : 10 + 2 * RUN_VALUES] = -0.25
    codec = SparseCodec([10, 5 * RUN_VALUES], density=4.5 / len(delta))
    np.testing.assert_array_equal(decoded(codec, codec.encode(delta), len(delta)), delta)


def test_zeros_take_a_few_bytes():
    codec = SparseCodec([1000, 10], 0.1)
    data = codec.encode(np.zeros(1010, np.float32))
    assert len(data) <= 12 and not decoded(codec, data, 1010).any()


@pytest.mark.parametrize("density", [0.001, 0.01, 0.1])
def test_scattered_entries_cost_near_their_entropy(density):
    size, random = 400_000, np.random.default_rng(100)
    delta, count = np.zeros(size, np.float32), round(size * density)
    delta[random.choice(size, count, replace=False)] = random.choice([-1, 1], count)
    entropy_bits = math.log2(math.comb(size, count)) + count
    assert 1 < 8 * len(SparseCodec([size], density).encode(delta)) / entropy_bits < 1.08


@settings(seeded, max_examples=300)
@given(seeds, st.integers(0, 3), st.integers(-3, 3))
def test_a_wrong_body_with_a_good_checksum_is_refused_or_harmless(seed, flips, extra_bytes):
    sizes, random = [5, 200, 70], np.random.default_rng(seed)
    codec = SparseCodec(sizes, 0.03)
    body = bytearray(unwrap(codec.encode(layered(sizes, seed)), 275)[1])
    for bit in random.integers(8 * len(body), size=flips):
        body[bit // 8] ^= 1 << bit % 8
    body = (body + random.bytes(3))[: len(body) + extra_bytes]
    try:
        values = decoded(codec, wrap(Scheme.SPARSE, 275, [body]), 275)
    except DecodingFailure:
        assert flips or extra_bytes
    else:
        assert (np.abs(values) < 2 * MAX_DELTA).all()


def test_other_tensors_of_the_same_total_size_are_refused():
    data = SparseCodec([50, 10], 1).encode(np.ones(60, np.float32))
    with pytest.raises(DecodingFailure, match="does not fit"):
        SparseCodec([10, 50], 1).decode(data)


_FOLLOW = """
import pickle, sys
from flycube_payload.aggregate import add_into
model, coded = pickle.load(sys.stdin.buffer)
for codec, data in coded:
    add_into(model, codec.decode(data), 1)
sys.stdout.buffer.write(model)
"""


def test_a_replica_without_vector_instructions_gets_the_same_bits():
    sizes = [450, 6, 20_000]
    model, codec = layered(sizes, 100), SparseCodec(sizes, 0.05)
    coded = [(codec, codec.encode(layered(sizes, seed))) for seed in range(101, 111)]
    found = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    plain = {"ATEN_CPU_CAPABILITY": "default", "NPY_DISABLE_CPU_FEATURES": found}
    there = subprocess.check_output(
        [sys.executable, "-c", _FOLLOW], input=pickle.dumps((model, coded)), env=os.environ | plain
    )
    for _, data in coded:
        add_into(model, codec.decode(data), 1)
    assert there == model.tobytes()
