"""Airtime, serial framing and the dictionary's codec."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_bus import dictionary, fields, rates, serial_frames, settings
from flycube_bus.serial_frames import HEAD_SIZE, MAX_BODY, STALL_MS, Parser


@pytest.mark.parametrize(
    ("factor", "bandwidth_khz", "size", "expected_us"),
    [
        (7, 500, 5, 7744),
        (7, 500, 252, 98624),
        (7, 500, 255, 99904),
        (7, 250, 255, 199808),
        (7, 125, 255, 399616),
        (9, 125, 255, 1250304),
        (10, 125, 255, 2295808),
        (12, 125, 255, 9019392),
    ],
)
def test_airtime_follows_the_datasheet(factor, bandwidth_khz, size, expected_us):
    ldro = rates.needs_ldro(factor, bandwidth_khz)
    assert rates.airtime_us(size, factor, bandwidth_khz, ldro) == expected_us


def test_each_step_of_the_ladder_is_slower_and_hears_more():
    airtimes = [rates.airtime_ms(255, rate) for rate in range(len(rates.LADDER))]
    floors = [-rates.sensitivity_dbm(*rate) for rate in rates.LADDER]
    assert airtimes == sorted(set(airtimes))
    assert floors == sorted(set(floors))


def wrapped(body, kind=2):
    message = bytearray(HEAD_SIZE) + body + bytes(4)
    assert serial_frames.wrap(memoryview(message), kind, len(body)) == len(message)
    return bytes(message)


def parsed(stream, piece_size):
    parser, bodies = Parser(), []
    for start in range(0, len(stream), piece_size):
        piece = stream[start : start + piece_size]
        parser.space()[: len(piece)] = piece
        parser.filled(len(piece), 0)
        bodies += [bytes(body) for body in iter(lambda: parser.take(0), None)]
    return bodies + [bytes(body) for body in iter(lambda: parser.take(STALL_MS), None)]


def test_a_serial_message_is_laid_out_as_documented():
    head = bytes.fromhex("f1c1 01 0001 07")
    assert wrapped(b"\x07", kind=1) == head + zlib.crc32(head).to_bytes(4)


bodies = st.binary(max_size=MAX_BODY)
half_written = st.builds(
    lambda body, cut: wrapped(body)[: cut % (len(body) + 6)], bodies, st.integers(0)
)


@given(st.lists(st.tuples(st.binary(max_size=300) | half_written, bodies)), st.integers(1, 256))
def test_every_whole_message_is_found_among_garbage_and_halves(parts, piece_size):
    stream = b"".join(damage + wrapped(body) for damage, body in parts)
    assert parsed(stream, piece_size) == [body for _, body in parts]


@given(bodies, st.integers(0))
def test_a_flipped_bit_loses_only_its_own_message(body, bit):
    damaged = bytearray(wrapped(body))
    damaged[bit // 8 % len(damaged)] ^= 1 << bit % 8
    assert parsed(bytes(damaged) + wrapped(b"next"), 64) == [b"next"]


def values_of(field):
    if field.is_text:
        return st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=field.size)
    return st.sampled_from(field.choices) if field.choices else st.integers(field.low, field.high)


@pytest.mark.parametrize("command", dictionary.COMMANDS, ids=lambda command: command.name)
@given(st.data())
def test_arguments_and_replies_survive_the_codec(command, data):
    args = [data.draw(values_of(field)) for field in command.args]
    reply = [data.draw(values_of(field)) for field in command.reply]
    assert command.unpack_args(command.pack_args(args)) == args
    assert fields.unpack(command.reply, fields.pack(command.reply, reply)) == reply


def test_a_missing_reading_is_not_a_number_and_a_wild_one_saturates():
    field = fields.Field("battery_mv", "H")
    assert fields.unpack([field] * 3, fields.pack([field] * 3, [None, 10**6, -5])) == [
        None,
        65534,
        0,
    ]


@pytest.mark.parametrize("packed", [b"\x00\x00", b"\xff\xff", b"\x01", b"\x00\x01\x00"])
def test_arguments_out_of_range_or_of_the_wrong_size_are_refused(packed):
    inhibit = next(command for command in dictionary.COMMANDS if command.name == "tx_inhibit")
    with pytest.raises(ValueError, match=r"duration_min must be 1 to 43200|wrong size"):
        inhibit.unpack_args(packed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format"),
        ({"node_id": 255}, "node_id must be 0 to 254"),
        ({"frequency_khz": 437}, "frequency_khz must be 410000 to 525000"),
        ({"frequency": 437000}, "frequency is not a setting"),
    ],
)
def test_a_bad_setting_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        settings.resolve({"role": "ground", "node_id": 0} | change)
