"""Only a holder of the key can command a bus, and only once for each command."""

import asyncio
import json
from random import Random

import pytest
from bench_kit import command, delivery_s, faults, post, telemetry
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from safety_kit import (
    MARK,
    MARKER,
    cut_power_in_next_write,
    marks,
    of_kind,
    reboot,
    record,
    replay,
    sealed,
)

from flycube_bus import frames
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_payload.errors import InputError
from flycube_payload.link.commander import Ticket
from flycube_payload.link.keys import Key, read_key

# RFC 4493, section 4.
RFC_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
RFC_MESSAGE = bytes.fromhex(
    "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51"
    "30c81c46a35ce411e5fbc1191a0a52eff69f2445df4f9b17ad2b417be66c3710"
)
RFC_CODES = {
    0: "bb1d6929e95937287fa37d129b756746",
    16: "070a16b46b4d4144f79bdd9dd04a287c",
    40: "dfa66747de9ae63030ca32611497c827",
    64: "51f0bebf7e3b9d92fc49741779363cfe",
}


def codes_on_a_board(key, messages):
    bench = Constellation([1], with_hosts=False)
    (bench.boards[1].drive / "code.py").write_text(f"""
import sys
sys.path.insert(0, "slot0/lib")
from flycube_bus.cmac import Cmac
cmac = Cmac({key!r})
for message in {messages!r}:
    print(cmac.digest(memoryview(message)).hex())
""")
    with bench:
        return bench.boards[1].console


def test_the_firmwares_cmac_gives_the_rfcs_vectors():
    messages = [RFC_MESSAGE[:size] for size in RFC_CODES]
    assert codes_on_a_board(RFC_KEY, messages) == list(RFC_CODES.values())


@pytest.mark.parametrize("seed", range(4))
def test_the_firmwares_cmac_agrees_with_openssl_at_every_size(seed):
    random = Random(seed)
    key = random.randbytes(16)
    messages = [random.randbytes(size) for size in random.sample(range(257), 257)]
    expected = []
    for message in messages:
        cmac = CMAC(AES(key))
        cmac.update(message)
        expected.append(cmac.finalize().hex())
    assert codes_on_a_board(key, messages) == expected


def test_a_station_with_another_key_neither_commands_nor_delivers():
    stranger = Key(RFC_KEY)
    bench = Constellation([1], [0], extension=MARKER)
    (bench.boards[0].drive / "slot0/flycube.key").write_text(stranger.file_text())
    bench.hosts[0]._key = stranger
    with bench:
        recorded = record(bench)
        assert command(bench, 0, 1, MARK, timeout_s=5).outcome == "unsent"
        bench.loop.run_for(60)
        session = of_kind(recorded, frames.BEACON, 1)[0][13:19]
        assert command(bench, 0, 1, MARK, ticket=Ticket(session, 0)).outcome == "unknown"
        post(bench, 0, [1], 100)
        assert delivery_s(bench, 0, timeout_s=20) is None
        assert (marks(bench), bench.stores[1].incoming()) == (0, [])
        assert {frame[2] for _, frame in recorded if frame[1] == 1} == {frames.BEACON}
        assert telemetry(bench, 1)["frames_rejected"] >= len(of_kind(recorded, frames.COMMAND)) - 2


def blank_nvm(bench):
    bench.boards[1].nvm.data[:] = b"\xff" * 8192
    reboot(bench)


def tear_nvm(bench):
    cut_power_in_next_write(bench, 1, 0.04)
    command(bench, 1, 1, "deployed", "yes", timeout_s=5)
    assert ("nvm_lost", "") in faults(bench, 1)


@pytest.mark.parametrize("inhibited", [False, True])
@pytest.mark.parametrize("event", [lambda bench: None, reboot, blank_nvm, tear_nvm])
def test_a_recorded_command_never_runs_again_and_a_new_one_does(event, inhibited):
    with Constellation([1, 2], [0], extension=MARKER) as bench:
        recorded = record(bench)
        command(bench, 0, 1, MARK)
        ticket = command(bench, 0, 1, "tx_inhibit", 60).next_ticket if inhibited else None
        # More than the bus keeps results of.
        for _ in range(5):
            ticket = command(bench, 0, 1, MARK, ticket=ticket, timeout_s=1).next_ticket
        assert marks(bench) == 6

        event(bench)
        for node_id in (1, 2):
            replay(bench, node_id, of_kind(recorded, frames.COMMAND))
        assert (marks(bench, 1), marks(bench, 2)) == (6, 0)

        if inhibited and event not in (blank_nvm, tear_nvm):
            assert command(bench, 0, 1, "tx_resume", ticket=ticket).outcome == "done"
        assert (command(bench, 0, 1, MARK).outcome, marks(bench)) == ("done", 7)


@pytest.mark.parametrize("cut_after_s", [0.01, 0.04, 0.058, 0.07])
def test_a_power_cut_while_a_blind_command_spends_its_ticket_never_runs_it_twice(cut_after_s):
    with Constellation([1], [0], extension=MARKER) as bench:
        ticket = command(bench, 0, 1, "tx_inhibit", 60).next_ticket
        bench.loop.run_for(1)
        cut_power_in_next_write(bench, 1, cut_after_s)
        assert command(bench, 0, 1, MARK, ticket=ticket, timeout_s=10).outcome == "unknown"
        assert (bench.boards[1].boots, marks(bench)) == (2, int(cut_after_s > 0.06))


def test_a_ticket_from_before_a_reboot_is_answered_and_not_silently_dropped():
    with Constellation([1], [0], extension=MARKER) as bench:
        ticket = command(bench, 0, 1, "ping").next_ticket
        reboot(bench)
        assert "stale" in command(bench, 0, 1, MARK, ticket=ticket).reason
        assert (command(bench, 0, 1, MARK).outcome, marks(bench)) == ("done", 1)


def test_tickets_outlast_their_sixteen_bits_and_an_inhibit_near_their_end():
    with Constellation([1], [0], link=LinkSettings(beacon_s=600)) as bench:
        ticket = first = command(bench, 0, 1, "ping").next_ticket
        while ticket.number < 65406:
            ahead = Ticket(ticket.session, min(ticket.number + 63, 65405))
            ticket = command(bench, 0, 1, "ping", ticket=ahead).next_ticket
        # A thousand commands wrote nothing: these are the first record and the settled boot.
        assert bench.boards[1].nvm.writes <= 2
        ticket = command(bench, 0, 1, "tx_inhibit", 60, ticket=ticket).next_ticket
        bench.loop.run_for(1)
        ticket = command(bench, 0, 1, "ping", ticket=ticket, timeout_s=1).next_ticket
        assert command(bench, 0, 1, "tx_resume", ticket=ticket).outcome == "done"
        assert command(bench, 0, 1, "ping").next_ticket.session != first.session


@pytest.mark.parametrize("loss", [0, 0.3])
def test_two_stations_command_one_satellite_and_each_outcome_is_true(loss):
    with Constellation([1], [0, 9], link=LinkSettings(loss=loss), extension=MARKER) as bench:

        async def both():
            commanders = [bench.hosts[node].endpoint.commander for node in (0, 9)] * 15
            return await asyncio.gather(*(c.command(1, MARK, timeout_s=600) for c in commanders))

        outcomes = [result.outcome for result in bench.loop.run(both())]
        done = outcomes.count("done")
        assert 25 <= done <= marks(bench) <= done + outcomes.count("unknown") == 30


def test_a_replayed_beacon_is_dropped_or_marked_as_unconfirmed():
    with Constellation([1], [0]) as bench:
        recorded, heard = record(bench), []
        bench.loop.run_for(120)
        unheard = of_kind(recorded, frames.BEACON, 1)
        reboot(bench)
        bench.hosts[0].endpoint.commander.on_beacon = heard.append
        command(bench, 0, 1, "ping")
        bench.loop.run_for(120)
        assert {beacon.confirmed for beacon in heard} == {True}

        heard.clear()
        bench.boards[1].power_off()
        replay(bench, 0, of_kind(recorded, frames.BEACON, 1) * 2)
        assert [beacon.confirmed for beacon in heard] == [False] * len(unheard)


def test_a_beacon_with_no_reset_count_is_dropped():
    with Constellation([1], [0]) as bench:
        heard = []
        bench.hosts[0].endpoint.commander.on_beacon = heard.append
        body = bytes(17) + b"\xff" + bytes(40)
        replay(bench, 0, [sealed(bench.key, frames.BROADCAST, 7, frames.BEACON, body)])
        assert [beacon for beacon in heard if beacon.node_id == 7] == []


def leaks(data):
    return any(part in data for part in (RFC_KEY[:4], RFC_KEY[:4].hex().encode()))


def test_the_key_is_in_no_frame_log_or_memory_of_a_working_bus(caplog):
    caplog.set_level(0)
    with Constellation([1], [0], key=Key(RFC_KEY), extension=b"1 / 0") as bench:
        recorded = record(bench)
        assert command(bench, 0, 1, "fault", 0).values["fault"] == "extension"
        post(bench, 0, [1], 1000)
        bench.loop.run_for(70)
        text = repr([bench.key, vars(bench.hosts[0]), bench.boards[1].console, caplog.text])
        assert not leaks(text.encode() + bench.boards[1].nvm.data)
        assert not any(leaks(frame) for _, frame in recorded)


@pytest.mark.parametrize(
    "content",
    [
        RFC_KEY.hex().encode() + b"\xff",
        RFC_KEY.hex().encode(),
        json.dumps({"format": 1, "key": RFC_KEY.hex() + "zz"}).encode(),
        json.dumps({"format": 1, "key": RFC_KEY.hex() * 2}).encode(),
    ],
)
def test_a_damaged_key_file_is_named_but_never_quoted(content):
    bench = Constellation([1])
    board = bench.boards[1]
    (board.drive / "slot0/flycube.key").write_bytes(content)
    with bench:
        with pytest.raises(InputError) as raised:
            read_key(board.drive)
        assert "damaged key file" in board.console[0]
        assert not leaks(repr([raised.value, board.console]).encode() + board.nvm.data)
        assert bench.transmissions == []
