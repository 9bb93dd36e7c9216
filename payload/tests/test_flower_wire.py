"""Flower's messages as bytes."""

from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import flycube_payload.flower  # noqa: F401  Before Flower, to switch its telemetry off.

# isort: split
from flwr.app import Array, ArrayRecord, RecordDict

from flycube_payload.codecs import DecodingFailure
from flycube_payload.flower.wire import Letter, Wire
from flycube_payload.plan import Plan

WIRE = Wire(Plan(codec={"bits": 16}), use_codec=True)
quick = settings(derandomize=True, deadline=None, max_examples=60)
tensors = st.sampled_from(["f4", "f8", "i8", "u1"]).flatmap(
    lambda kind: arrays(kind, array_shapes(min_dims=0, min_side=0), elements=st.integers(0, 200))
)


def packed(model):
    record = ArrayRecord({str(place): Array(tensor) for place, tensor in enumerate(model)})
    return WIRE.pack(Letter(RecordDict({"arrays": record}), "train"))


@quick
@given(st.lists(tensors, max_size=4))
def test_arrays_of_any_type_and_shape_come_back(model):
    found = WIRE.unpack(packed(model)).body["arrays"].to_numpy_ndarrays()
    for one, expected in zip(found, model, strict=True):
        np.testing.assert_allclose(one, expected, atol=0.05 * (one.dtype == "f4"), strict=True)


@quick
@given(st.integers(min_value=0), st.integers(0, 255))
def test_damage_raises_nothing_but_a_refusal(place, value):
    data = bytearray(packed([np.ones(4, np.float32)]))
    place %= len(data)
    with pytest.raises(DecodingFailure):
        WIRE.unpack(bytes(data[:place]))
    data[place] = value
    with suppress(DecodingFailure):
        WIRE.unpack(bytes(data))


def test_a_newer_format_is_refused():
    with pytest.raises(DecodingFailure, match="format 2"):
        WIRE.unpack(msgpack.packb({"format": 2}))
