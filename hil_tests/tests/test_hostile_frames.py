"""A million random and mutated frames, half into a bus, by radio and USB, and half into a host."""

import asyncio
import struct
from binascii import crc32
from functools import cache
from itertools import islice
from random import Random

import pytest
from bench_kit import command, delivery_s, faults, post
from safety_kit import MARK, MARKER, hear, marks, record, sealed

from flycube_bus import frames, serial_frames
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings

QUARTER = 250_000


def batched(items, size):
    return iter(lambda: list(islice(items, size)), [])


def serial_message(kind, body):
    message = struct.pack(">BBBH", 0xF1, 0xC1, kind, len(body)) + body
    return message + crc32(message).to_bytes(4)


@cache
def conversation():
    """Frames of every kind that passed between nodes 0 and 1, under the key of seed 0."""
    with Constellation([1], [0], extension=MARKER) as bench:
        recorded = record(bench)
        for sender, recipient in ((0, 1), (1, 0)):
            command(bench, sender, recipient, MARK)
            post(bench, sender, [recipient], 2500)
            delivery_s(bench, sender)
        bench.loop.run_for(60)
    by_shape = {(frame[:3], len(frame)): frame for _, frame in recorded}
    assert {head[2] for head, _ in by_shape} == set(range(0x11, 0x19))
    return list(by_shape.values())


def genuine(bench, sender):
    """The conversation's frames, and commands that would run if only their tags were ignored."""
    found = [frame for frame in conversation() if frame[1] == sender]
    assert frames.is_authentic(memoryview(found[0]), bench.key.mac)
    ticket = command(bench, sender, 1, "ping").next_ticket
    for opcode in (MARK.opcode, 8):
        body = struct.pack(frames.COMMAND_HEAD, *ticket, b"fuzz", 0, opcode)
        found.append(sealed(bench.key, 1, sender, frames.COMMAND, body))
    return found


def mutated(random, data):
    at = int(random.random() * len(data))
    way = random.getrandbits(3)
    if way < 3:
        return data[:at] + bytes((data[at] ^ 1 << random.getrandbits(3),)) + data[at + 1 :]
    if way == 3:
        return data[: at or 1]
    if way == 4:
        return data[:at] + data[at + 1 :]
    if way == 5:
        return data[:at] + random.randbytes(1 + random.getrandbits(3)) + data[at:]
    if way == 6:
        return data[:at] + random.randbytes(len(data) - at)
    return random.randbytes(1 + random.getrandbits(8 if at % 4 == 0 else 4))


def forgeries(random, originals):
    while True:
        original = random.choice(originals)
        frame = mutated(random, original)
        if frame[:255] != original:
            yield frame


def serial_forgeries(random, kind, head, originals):
    """A quarter are damaged on the wire; the others have a good CRC and a bad content."""
    for frame in forgeries(random, originals):
        way = random.getrandbits(4)
        if way < 4:
            yield mutated(random, serial_message(kind, head + frame))
        elif way == 4:
            yield serial_message(random.getrandbits(3), mutated(random, head) + frame)
        else:
            yield serial_message(kind, head + frame)


def without(messages, originals):
    """A second mutation can undo the first, and a genuine frame is no forgery."""
    tags = {original[-8:]: original for original in originals}
    for message in messages:
        if not any(tag in message and tags[tag] in message for tag in tags):
            yield message


class Cable:
    """Takes the host's place on a board's USB port."""

    def __init__(self, usb):
        self.usb = usb
        self.received = bytearray()
        self.feed = self.received.extend
        usb.plug(self)

    def attach(self, write):
        self.write = write

    def detach(self):
        pass

    async def pour(self, messages):
        for batch in batched(messages, 1000):
            self.write(b"".join(batch))
            while self.usb._from_host:
                await asyncio.sleep(0.1)
        await asyncio.sleep(1)


@pytest.fixture
def bench():
    with Constellation([1], [0], link=LinkSettings(beacon_s=600), extension=MARKER) as bench:
        yield bench


def assert_unharmed(bench, recorded):
    assert {frame[2] for _, frame in recorded} <= {frames.BEACON}
    assert (bench.boards[1].boots, bench.boards[1].console) == (1, [])
    assert (bench.stores[1].incoming(), bench.stores[1].partials()) == ([], [])
    assert_works(bench)
    assert marks(bench) == 1


def assert_works(bench):
    bench.hosts[1].power_off()
    bench.hosts[1].power_on()
    assert {fault for fault, _ in faults(bench, 1)} <= {"host_silent"}
    assert command(bench, 0, 1, MARK, timeout_s=120).outcome == "done"
    data = post(bench, 0, [1], 1000, "afterwards")
    assert delivery_s(bench, 0, "afterwards") is not None
    assert bench.stores[1].incoming_data(0, "afterwards") == data


def test_forged_radio_frames_get_no_further_than_the_bus(bench):
    originals = genuine(bench, 0)
    bench.hosts[1].power_off()
    cable = Cable(bench.boards[1].usb)
    recorded = record(bench)

    async def flood():
        for frame in islice(forgeries(Random(1), originals), QUARTER):
            await hear(bench.boards[1], frame[:255])

    bench.loop.run(flood())
    assert bytes((0xF1, 0xC1, serial_frames.HEARD)) not in cable.received
    assert_unharmed(bench, recorded)


def test_forged_usb_messages_are_neither_run_nor_transmitted(bench):
    originals = genuine(bench, 1)
    bench.hosts[1].power_off()
    cable = Cable(bench.boards[1].usb)
    recorded = record(bench)
    messages = serial_forgeries(Random(2), serial_frames.SEND, b"\x00\x01\xff\xff", originals)
    bench.loop.run(cable.pour(islice(without(messages, originals), QUARTER)))
    assert bytes((0xF1, 0xC1, serial_frames.HEARD)) not in cable.received
    assert_unharmed(bench, recorded)


def test_forged_usb_messages_reach_none_of_a_hosts_handlers(bench):
    originals = genuine(bench, 0)
    port, handled = bench.hosts[1].endpoint.port, []
    port.handlers = dict.fromkeys(range(256), handled.append)
    recorded = record(bench)
    messages = serial_forgeries(Random(3), serial_frames.HEARD, b"\x00\x28", originals)

    async def flood():
        port.feed(serial_message(serial_frames.HEARD, b"\x00\x28" + originals[0]))
        for batch in batched(islice(without(messages, originals), 2 * QUARTER), 100):
            port.feed(b"".join(batch))
            # STATE has no tag, so one that names another board parts the host from its port.
            if not port.is_attached:
                bench.boards[1].usb.plug(port)
            await asyncio.sleep(0.01)

    bench.loop.run(flood())
    assert [heard.body for heard in handled] == [originals[0][3:-8]]
    assert_unharmed(bench, recorded)


def test_malformed_frames_from_a_holder_of_the_key_crash_neither_bus_nor_host(bench):
    random, board = Random(4), bench.boards[1]
    originals = genuine(bench, 0)[:-2]
    bench.hosts[1].endpoint.commander.on_beacon = lambda beacon: None
    bench.boards[0].power_off()
    # So that the host's sender has a transfer for false answers to fit.
    post(bench, 1, [0], 2500)
    recorded = record(bench)

    async def flood():
        for _ in range(15_000):
            original = random.choice(originals)
            kind, body = original[2], original[3:-8]
            if recorded and kind == frames.STATUS:
                body = recorded[-1][1][3:7] + body[4:]
            if random.random() < 0.2:
                kind = 0x10 + random.getrandbits(4)
            body = mutated(random, body)[: random.choice((244, 244, 244, random.randrange(12)))]
            await hear(board, sealed(bench.key, random.choice((1, 1, 1, 255)), 0, kind, body))
            await asyncio.sleep(random.choice((0.01, 0.01, 0.2)))

    bench.loop.run(flood())
    assert board.boots == 1
    bench.boards[0].reset()
    assert_works(bench)


def test_commands_with_a_good_ticket_and_random_arguments_never_fail(bench):
    random = Random(5)

    async def flood():
        commander = bench.hosts[1].endpoint.commander
        outcomes = set()
        ticket = await commander.next_ticket(1)
        for _ in range(3000):
            # Every opcode but reset.
            opcode = random.choice([*range(8), *range(9, 16), 255])
            size = random.choice((0, 1, 2, 4, 8, random.randrange(228)))
            args = bytes(random.choice((0, 1, 255, random.getrandbits(8))) for _ in range(size))
            at_utc_s = random.choice((0, 0, 0, random.getrandbits(32)))
            answer = await commander._ask(1, ticket, at_utc_s, opcode, args)
            ticket = answer.ticket
            outcomes.add(frames.OUTCOMES[answer.outcome])
        return outcomes

    assert bench.loop.run(flood()) == {"done", "scheduled", "refused"}
    assert "exception" not in dict(faults(bench, 1))
