"""Bit packing, the rotation, the lattice and in-place merging."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_payload.aggregate import mix_into, pieces_of
from flycube_payload.codecs import DecodingFailure, make_codec
from flycube_payload.codecs.bits import pack, unpack
from flycube_payload.codecs.lattice import nearest_points
from flycube_payload.codecs.rotation import hadamard
from flycube_payload.codecs.wire import Scheme, unwrap, wrap
from flycube_payload.plan import Plan

LENET5_SIZE = 338_486
widths = st.integers(2, 16)


def codec_for(size, **settings):
    return make_codec(Plan(codec=settings), size)


def neighbours(size, distance=0.01):
    """Two models whose difference has heavy tails, as after training."""
    random = np.random.default_rng(size)
    key = random.normal(size=size)
    return (key + distance * random.laplace(size=size)).astype("f4"), key.astype("f4")


def decoded(codec, data, key):
    model = np.full_like(key, np.nan)
    for place, values in codec.decode(data, key):
        model[place] = values
    return model


@given(widths, st.lists(st.integers(-(2**40), 2**40), max_size=40))
def test_packing_matches_big_integer_arithmetic(bits, values):
    residues = [value % 2**bits for value in values]
    number = sum(residue << (bits * index) for index, residue in enumerate(residues))
    data = pack(np.array(values, np.int64), bits)
    assert data == number.to_bytes(-(-bits * len(values) // 8), "little")
    assert unpack(data, bits, len(values)).tolist() == residues


def test_hadamard_is_sylvesters_matrix():
    matrix = np.ones((1, 1))
    for _ in range(6):
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    block = np.random.default_rng(0).normal(size=64)
    np.testing.assert_allclose(hadamard(block), matrix @ block, atol=1e-12)


@given(widths, st.floats(-100, 100), st.floats(-0.999, 0.999))
def test_the_lattice_is_right_within_its_reach_and_wrong_past_it(bits, value, offset):
    step, modulus = 1e-4, 2**bits
    point = round(value / step)
    near = value + offset * (modulus - 1) * step / 2
    keys = np.array([near, near + modulus * step])
    found = nearest_points(np.full(2, point % modulus), keys, step, bits)
    assert found.tolist() == [point, point + modulus]


@pytest.mark.parametrize("bits", range(2, 17))
def test_error_is_that_of_a_uniform_quantiser(bits):
    model, key = neighbours(8000)
    codec = codec_for(8000, bits=bits)
    error = decoded(codec, codec.encode(model, codec.sketch(key)), key) - model
    sigma = np.std(model - key)
    noise = (2 * 7 * sigma / (2**bits - 1)) ** 2 / 12
    assert np.std(error) == pytest.approx((1 / noise + 1 / sigma**2) ** -0.5, rel=0.15)


def test_lenet5_takes_ten_bits_a_parameter():
    model, key = neighbours(LENET5_SIZE)
    codec = codec_for(LENET5_SIZE, bits=10)
    assert 1 <= len(codec.encode(model, codec.sketch(key))) / (LENET5_SIZE * 10 / 8) < 1.005


@given(st.integers(1, 300), widths, st.sampled_from([0, 1e-9, 1e-3, 1e4]))
def test_any_size_and_distance_gets_through(size, bits, distance):
    model, key = neighbours(size, distance)
    codec = codec_for(size, bits=bits)
    error = decoded(codec, codec.encode(model, codec.sketch(key)), key) - model
    assert np.linalg.norm(error) <= 2 * np.linalg.norm(model - key) + 1e-6 * size


def test_a_model_of_zeros_gets_through():
    zeros, codec = np.zeros(50, "f4"), codec_for(50)
    assert not decoded(codec, codec.encode(zeros, codec.sketch(zeros)), zeros).any()


def test_a_wrong_key_is_detected_and_the_last_attempt_needs_none():
    model, key = neighbours(1000)
    codec = codec_for(1000)
    sketch, far = codec.sketch(key), key[::-1]
    with pytest.raises(DecodingFailure, match="further apart"):
        codec.decode(codec.encode(model, sketch), far)
    last = codec.encode(model, sketch, codec.attempts - 1)
    np.testing.assert_array_equal(decoded(codec, last, far), model)


def test_a_two_bit_mission_publishes_a_fine_model():
    model, codec = neighbours(5000)[0], codec_for(5000, bits=2)
    assert np.std(decoded(codec, codec.publish(model), np.zeros_like(model)) - model) < 0.012


@pytest.mark.parametrize("name", ["lattice", "fp32"])
@given(position=st.integers(0, 10_000), flip=st.integers(1, 255))
def test_damage_and_truncation_are_refused(name, position, flip):
    model, key = neighbours(20)
    codec = codec_for(20, name=name)
    data = bytearray(codec.encode(model, codec.sketch(key)))
    position %= len(data)
    with pytest.raises(DecodingFailure):
        codec.decode(bytes(data[:position]), key)
    data[position] ^= flip
    with pytest.raises(DecodingFailure):
        codec.decode(bytes(data), key)


@given(st.integers(0, 16), st.binary(min_size=1, max_size=8))
def test_nonsense_in_a_sound_envelope_is_refused_or_finite(position, junk):
    model, key = neighbours(20)
    codec = codec_for(20)
    body = bytearray(unwrap(codec.encode(model, codec.sketch(key)), 20)[1])
    body[position : position + len(junk)] = junk
    try:
        result = decoded(codec, wrap(Scheme.LATTICE, 20, [bytes(body)]), key)
    except DecodingFailure:
        return
    assert np.isfinite(result).all()


def test_refusals_name_their_cause():
    codec, key = codec_for(4, name="fp32"), np.zeros(4, "f4")
    for data, cause in [
        (codec.publish(np.array([0, 1, np.inf, 3], "f4")), "not finite"),
        (codec_for(5, name="fp32").publish(np.zeros(5, "f4")), "5 parameters"),
        (b"\x02" + codec.publish(key)[1:], "format 2"),
        (codec_for(4).publish(key), "another codec"),
    ]:
        with pytest.raises(DecodingFailure, match=cause):
            codec.decode(data, key)


@pytest.mark.parametrize("name", ["lattice", "fp32"])
def test_an_absurd_model_is_refused(name):
    codec, key = codec_for(20, name=name), np.zeros(20, "f4")
    with pytest.raises(DecodingFailure, match="absurdly large"):
        codec.decode(codec.encode(key + 1e15, codec.sketch(key)), key)


def test_mixing_is_a_weighted_mean():
    model, other = neighbours(70_000, distance=1)
    expected = np.average([model, other], axis=0, weights=[3, 1])
    mix_into(model, pieces_of(other), 0.25)
    np.testing.assert_allclose(model, expected, atol=1e-6)


def test_merging_a_coded_model_makes_no_copy_of_it():
    model, key = neighbours(LENET5_SIZE)
    expected, codec = (model + key) / 2, codec_for(LENET5_SIZE)
    data = codec.encode(model, codec.sketch(key))
    tracemalloc.start()
    mix_into(key, codec.decode(data, key), 0.5)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < key.nbytes / 3
    np.testing.assert_allclose(key, expected, atol=3e-4)
