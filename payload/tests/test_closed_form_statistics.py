"""Statistics, their code and the solver, against NumPy's own formulas and worked examples."""

import msgpack
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from flycube_payload.closed_form import integers
from flycube_payload.closed_form.coding import Coder, OtherFeatures
from flycube_payload.closed_form.solver import solve
from flycube_payload.closed_form.statistics import CountedTwice, Statistics
from flycube_payload.codecs.wire import DecodingFailure

CLASSES, WIDTH = 4, 12
CODER = Coder(b"features", CLASSES, WIDTH)
quickly = settings(max_examples=60, deadline=None, database=None)


def sample(tiles, number=0, width=WIDTH):
    """Features whose covariance spans four orders of magnitude, as real ones do."""
    random = np.random.default_rng(number)
    labels = random.integers(CLASSES, size=tiles)
    latent = random.normal(size=(tiles, width)) + random.normal(size=(CLASSES, width))[labels]
    mixing = np.geomspace(1, 0.01, width)[:, None] * random.normal(size=(width, width))
    return (latent @ mixing + 3).astype(np.float32), labels


def statistics_of(features, labels, *contributors):
    return Statistics.empty(CLASSES, features.shape[1], *contributors).with_tiles(features, labels)


def test_merged_shares_equal_numpys_statistics_of_the_whole():
    features, labels = sample(300)
    total = Statistics.empty(CLASSES, WIDTH)
    for satellite, share in enumerate(np.split(np.argsort(labels), [0, 1, 100, 230])):
        total = total.merged(statistics_of(features[share], labels[share], satellite))
    groups = [features[labels == label].astype(float) for label in range(CLASSES)]
    assert total.counts.tolist() == [len(group) for group in groups]
    assert np.allclose(total.means, [group.mean(0) for group in groups])
    assert np.allclose(total.scatter, sum(np.cov(g.T) * (len(g) - 1) for g in groups))
    assert np.allclose(total.pooled().scatter, np.cov(features.T) * 299)
    with pytest.raises(CountedTwice, match="satellite 2"):
        total.merged(statistics_of(features, labels, 2))


def test_the_solver_gives_the_textbook_log_odds():
    # Unit variance, means 0 and 2, priors 1:3. The log-odds are 2x - 2 + ln 3.
    features = np.array([[-1], [1], [1], [3], [1], [3], [1], [3]], np.float32)
    head = solve(statistics_of(features, np.array([0, 0, 1, 1, 1, 1, 1, 1])), 1e-6).head
    logits = head.logits(np.array([[0], [1], [2]], np.float32))
    assert logits[:, 1] - logits[:, 0] == pytest.approx(np.log(3) + np.array([-2, 0, 2]), abs=0.1)
    assert logits[:, 2:].max() < -1e6


@seed(4)
@quickly
@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-70, 70), max_size=300))
def test_integers_come_back_exactly_and_only_in_their_number(values):
    data = integers.pack(np.array(values, np.int64))
    assert integers.unpack(data, len(values)).tolist() == values
    with pytest.raises(DecodingFailure):
        integers.unpack(data, len(values) + 1)


def test_integers_cost_little_more_than_their_entropy():
    values = np.rint(np.random.default_rng(0).normal(0, 4, 20_000)).astype(np.int64)
    gaussian_bits = np.log2(4 * np.sqrt(2 * np.pi * np.e))
    assert len(integers.pack(values)) * 8 / len(values) < 1.05 * gaussian_bits


@seed(4)
@quickly
@given(st.integers(0, 200), st.integers(0, 99), st.sampled_from([0.01, 1, 16]), st.booleans())
def test_any_statistics_survive_coding_and_solve(tiles, number, step_sigmas, degenerate):
    features, labels = sample(tiles, number)
    if degenerate:
        features[:, 0], features[:, 1], features[:, 2] = 0, features[:, 3], labels
    sent = statistics_of(features, labels, 3, 40)
    received = CODER.decode(CODER.encode(sent, step_sigmas)).statistics()
    assert received.contributors == {3, 40}
    assert received.counts.tolist() == sent.counts.tolist()
    solution = solve(received, 1e-5)
    head = CODER.decode_head(CODER.encode_head(solution))
    assert head.weight.tobytes() == solution.head.weight.tobytes()
    assert head.bias.tobytes() == solution.head.bias.tobytes()


def test_rounding_stays_below_the_sampling_error_in_every_direction():
    tiles, width = 5000, 40
    sent = statistics_of(*sample(tiles, width=width)).steadied(1e-4)
    coder = Coder(b"", CLASSES, width)
    data = coder.encode(sent, step_sigmas=1)
    received = coder.decode(data).statistics()
    whitening = np.linalg.inv(np.linalg.cholesky(sent.scatter))
    error = whitening @ received.scatter @ whitening.T - np.eye(width)
    # Uniform rounding has 0.29 steps of error; sampling has 1 / sqrt(tiles).
    assert np.sqrt(np.mean(error**2) * tiles) < 0.4
    mean_error = (received.means - sent.means) * np.sqrt(sent.counts * tiles)[:, None]
    assert np.sqrt(np.mean((mean_error @ whitening.T) ** 2)) < 0.4
    assert len(data) < 0.75 * 2 * (width * (width + 1) / 2 + CLASSES * width)


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        (0, 2, "format 2"),
        (1, 1, "fields"),
        (2, b"other", "other features"),
        (4, [1, 2, 3], "3 classes"),
        (4, [1, 2, 3, -4], "whole numbers"),
        (5, np.full(WIDTH, np.nan, "<f2").tobytes(), "not finite"),
        (6, b"\0", "wrong shape"),
        (7, integers.pack(np.zeros(126, np.int64)), "singular"),
    ],
)
def test_bad_statistics_are_refused_with_the_reason(field, value, reason):
    body = msgpack.unpackb(CODER.encode(statistics_of(*sample(50), 1), 1))
    body[field] = value
    with pytest.raises(DecodingFailure, match=reason) as refusal:
        CODER.decode(msgpack.packb(body))
    assert isinstance(refusal.value, OtherFeatures) == (field == 2)


@seed(4)
@quickly
@given(st.integers(0, 10_000), st.binary(max_size=3), st.booleans())
def test_damaged_bytes_are_refused_or_still_finite(position, patch, is_head):
    statistics = statistics_of(*sample(50), 1)
    data = CODER.encode_head(solve(statistics, 1e-4)) if is_head else CODER.encode(statistics, 1)
    position %= len(data)
    data = data[:position] + patch + data[position + 1 :]
    try:
        head = (
            CODER.decode_head(data) if is_head else solve(CODER.decode(data).statistics(), 1).head
        )
    except DecodingFailure:
        return
    assert np.isfinite(head.weight).all()
    assert np.isfinite(head.bias).all()
