"""ASIA's messages: what they keep, how long they are, and what they refuse."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flycube_payload.aggregate import add_into
from flycube_payload.codecs import DecodingFailure
from flycube_payload.codecs.asia import AsiaCodec, entry_count, mask_count, mask_of
from flycube_payload.codecs.wire import Scheme, unwrap, wrap
from flycube_payload.settings.fedrings import FedRingsSettings

cases = st.tuples(
    st.integers(1, 700),
    st.builds(
        FedRingsSettings,
        density=st.floats(0.001, 1),
        mask_share=st.floats(0, 0.99),
        value_bits=st.sampled_from([2, 3, 4, 8, 16, 32]),
    ),
    st.integers(0, 1000),
)


def prepared(size, chosen, seed):
    random = np.random.default_rng(seed)
    mask = np.sort(random.choice(size, mask_count(size, chosen), replace=False))
    return AsiaCodec(size, chosen, mask), mask, random.standard_normal(size, np.float32)


@settings(derandomize=True, deadline=None)
@given(cases)
def test_it_keeps_the_mask_and_the_largest_of_the_rest_to_half_a_step(case):
    size, chosen, _ = case
    codec, mask, delta = prepared(*case)
    others = sorted(set(range(size)) - set(mask), key=lambda at: -abs(delta[at]))
    kept = [*mask, *others[: entry_count(size, chosen) - len(mask)]]
    expected, decoded = np.zeros((2, size), np.float32)
    expected[kept] = delta[kept]
    add_into(decoded, codec.decode(codec.encode(delta)), 1)
    step = (
        0 if chosen.value_bits == 32 else np.abs(delta).max() / (2 ** (chosen.value_bits - 1) - 1)
    )
    assert np.abs(decoded - expected).max() <= 0.52 * step


@settings(derandomize=True, deadline=None)
@given(cases)
def test_the_values_cannot_change_the_length(case):
    codec, _, delta = prepared(*case)
    coded = [codec.encode(vector) for vector in (delta, delta * (delta > 1), 0 * delta)]
    assert len(set(map(len, coded))) == 1
    assert not any(values.any() for _, values in codec.decode(coded[-1]))


@settings(derandomize=True, deadline=None)
@given(cases, st.integers(0, 10**6), st.integers(1, 255))
def test_a_wrong_body_is_refused_or_fits_the_model(case, at, flips):
    codec, _, delta = prepared(*case)
    body = bytearray(unwrap(codec.encode(delta), len(delta))[1])
    with pytest.raises(DecodingFailure):
        codec.decode(wrap(Scheme.ASIA, len(delta), [body[:-1]]))
    body[at % len(body)] ^= flips
    with suppress(DecodingFailure):
        add_into(delta, codec.decode(wrap(Scheme.ASIA, len(delta), [body])), 1)
    assert np.isfinite(delta).all()


def test_a_mask_breaks_ties_by_order():
    values = np.array([1, -3, 1, 2, -1], np.float32)
    assert mask_of(np.array([9, 7, 5, 3, 1]), values, 3).tolist() == [3, 7, 9]
