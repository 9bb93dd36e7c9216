"""Blobs, chunks, status bitmaps and the choice of rate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_payload.link import objects
from flycube_payload.link.objects import CHUNK_HEAD_BYTES, Holding
from flycube_payload.link.receiver import fastest_rate, signal_from_snr_dbm


@given(st.text(max_size=40), st.binary(max_size=2000))
def test_chunks_join_into_the_object(name, data):
    blob, digest = objects.pack(name, data, bytes(4))
    first = objects.chunk_body(digest, blob, 0)[CHUNK_HEAD_BYTES:]
    bodies = [objects.chunk_body(digest, blob, n) for n in range(objects.chunk_count(first))]
    assert all(CHUNK_HEAD_BYTES < len(body) <= 244 for body in bodies)
    joined = b"".join(body[CHUNK_HEAD_BYTES:] for body in bodies)
    assert objects.unpack(digest[:4], joined) == (name, data, digest)


@given(st.binary(max_size=600), st.integers(0))
def test_a_blob_with_a_flipped_bit_or_a_missing_end_is_refused(data, where):
    blob, digest = objects.pack("name", data, bytes(4))
    damaged = bytearray(blob)
    damaged[4 + where // 8 % (len(blob) - 4)] ^= 1 << where % 8
    assert objects.unpack(digest[:4], bytes(damaged)) is None
    assert objects.unpack(digest[:4], blob[: where % len(blob)]) is None


@given(st.integers(0, 2000), st.sets(st.integers(0, 700)))
def test_a_status_never_claims_a_chunk_that_is_not_held(run, scattered):
    held = set(range(run)) | {run + n for n in scattered}
    body = objects.pack_status(b"abcd", 3, 64, Holding.of(held))
    rate, holding = objects.unpack_status(body)
    claimed = {position for position in range(3000) if position in holding}
    assert rate == 3
    assert claimed == {position for position in held if position < holding.base + 512}
    assert holding.base not in held


@pytest.mark.parametrize(
    ("snr_db", "heard_at", "home", "expected"),
    [(10, 8, 8, 0), (-19.5, 8, 8, 8), (-10, 6, 6, 5), (-7, 0, 6, 1), (-7, 0, 0, 0)],
)
def test_the_rate_has_a_margin_over_the_datasheet_and_is_never_below_home(
    snr_db, heard_at, home, expected
):
    assert fastest_rate(signal_from_snr_dbm(snr_db, heard_at), home) == expected


@pytest.mark.parametrize("size", [0, 255, 256, 65535, 65536])
def test_a_blobs_size_is_known_without_its_data(size):
    assert objects.blob_size("name", size) == len(objects.pack("name", bytes(size), bytes(4))[0])
