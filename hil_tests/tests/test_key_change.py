"""A change of key reaches the Pis as well as the boards, in the order of docs/updates.md."""

import json
import os

import pytest
from bench_kit import command

from flycube_bus.settings import KEY_FILE
from flycube_ground.firmware_image import build_image
from flycube_ground.update import UpdateError, confirm_update, send_update
from flycube_hil.constellation import Constellation
from flycube_payload.errors import InputError
from flycube_payload.link import key_change
from flycube_payload.link.key_ring import KeyRing
from flycube_payload.link.keys import Key

OLD, NEW, OTHER = (Key(bytes(range(first, first + 16))) for first in (50, 100, 150))


@pytest.fixture
def keys(tmp_path):
    (tmp_path / KEY_FILE).write_text(OLD.file_text())
    return tmp_path


@pytest.fixture
def bench():
    with Constellation([1, 2], [0], key=OLD) as bench:
        yield bench


def start_keeper(bench, node_id, keys):
    async def keep(host):
        await key_change.KeyKeeper(host.endpoint.commander, node_id, KeyRing(keys, node_id)).run()

    bench.hosts[node_id].launch(keep)


def operator(bench, key):
    """The ground's commander, as with `--keys`."""
    bench.hosts[0].endpoint.port.key = key
    return bench.hosts[0].endpoint.commander


def send(bench, node_id, new=NEW, old=OLD):
    settings = json.loads((bench.boards[node_id].drive / "slot0/flycube.json").read_text())
    bench.loop.run(send_update(operator(bench, old), node_id, build_image(settings, new, None)))
    bench.loop.run_for(30)


def confirm(bench, node_id, key=NEW):
    bench.loop.run(confirm_update(operator(bench, key), node_id))
    bench.loop.run_for(30)


def working_key(bench, node_id):
    assert command(bench, node_id, node_id, "ping").outcome == "done"
    return bench.hosts[node_id].endpoint.port.key


def kept(keys, node_id):
    ring = KeyRing(keys, node_id)
    return [ring.confirmed, *ring.offered]


def restart_pi(bench, node_id):
    bench.hosts[node_id].power_off()
    bench.loop.call_later(1, bench.hosts[node_id].power_on)
    bench.loop.run_for(30)


def test_a_fleet_changes_its_key_one_node_at_a_time(bench, keys):
    on_air = []
    bench.air.tap = lambda _, frame: on_air.append(frame)
    for node_id in (1, 2):
        start_keeper(bench, node_id, keys)
    for node_id in (1, 2):
        assert working_key(bench, node_id) == OLD
        send(bench, node_id)
        send(bench, 0)
        assert working_key(bench, node_id) == NEW
        assert kept(keys, node_id) == [OLD, NEW]
        confirm(bench, node_id)
        assert kept(keys, node_id) == [NEW]
        if node_id == 1:
            command(bench, 0, 0, "reset")
            bench.loop.run_for(30)
    confirm(bench, 0)

    for node_id in (1, 2):
        bench.reboot(node_id)
    bench.loop.run_for(30)
    bench.stores[1].post([0, 2], "greeting", b"hello")
    bench.loop.run_for(60)
    assert [bench.stores[n].incoming_data(1, "greeting") for n in (0, 2)] == [b"hello"] * 2
    assert NEW.reveal() not in b"".join(on_air)
    assert (keys / KEY_FILE).read_text() == OLD.file_text()
    assert os.name != "posix" or (keys / "node-1.keyring").stat().st_mode & 0o777 == 0o600


def test_a_pi_follows_a_second_trial_back_to_a_key_that_was_not_installed(bench, keys):
    start_keeper(bench, 1, keys)
    for node_id in (1, 0):
        send(bench, node_id)
    for node_id in (1, 0):
        confirm(bench, node_id)
    send(bench, 1, OTHER, NEW)
    restart_pi(bench, 1)
    assert working_key(bench, 1) == OTHER
    bench.boards[1].reset()
    bench.loop.run_for(30)
    assert working_key(bench, 1) == NEW


def test_an_unused_key_is_dropped_but_never_during_its_trial(bench, keys, monkeypatch):
    monkeypatch.setattr(key_change, "OFFER_LIFE_S", 200.0)
    start_keeper(bench, 1, keys)
    send(bench, 1)
    bench.loop.run_for(300)
    assert kept(keys, 1) == [OLD, NEW]
    bench.loop.run_for(400)
    assert working_key(bench, 1) == OLD
    assert kept(keys, 1) == [OLD]


@pytest.mark.parametrize("cause", ["did not answer", "is silent", "cannot write"])
def test_the_board_is_untouched_unless_its_pi_has_the_key(bench, keys, cause):
    if cause == "is silent":
        bench.hosts[1].power_off()
        bench.loop.run_for(70)
    elif cause == "cannot write":
        (keys / "node-1.draft").mkdir()
        start_keeper(bench, 1, keys)
    board = bench.boards[1]
    before = (board.boots, len(board.storage.writes))
    with pytest.raises(UpdateError, match=f"Node 1 keeps its key.*{cause}"):
        send(bench, 1)
    assert (board.boots, len(board.storage.writes)) == before


def test_a_repeated_old_offer_does_not_displace_the_live_one(keys):
    ring = KeyRing(keys, 1)
    for key in (OTHER, NEW, OTHER):
        ring.offer(OLD, key)
    assert kept(keys, 1) == [OLD, NEW, OTHER]


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"format": 1, "keys": []}', '{"format": 1, "keys": ["ab"]}'],
)
def test_an_unreadable_ring_is_named(keys, text):
    (keys / "node-1.keyring").write_text(text)
    with pytest.raises(InputError, match=r"node-1\.keyring is not"):
        KeyRing(keys, 1)
