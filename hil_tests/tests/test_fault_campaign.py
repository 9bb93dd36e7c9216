"""The campaign upholds its promises, and catches a planted bug against each."""

from collections import Counter
from contextlib import suppress

import pytest

from flycube_bus import frames
from flycube_hil.campaign.ledger import Promise
from flycube_hil.campaign.storm import FAULTS
from flycube_hil.campaign.trial import Trial, flash_drives
from flycube_payload import supervisor
from flycube_payload.algorithms.replica import Replica
from flycube_payload.link import objects
from flycube_payload.link.keys import Key
from flycube_payload.store import Store

KEY = Key(bytes(range(16)))
SEEDS = 200


@pytest.fixture
def drives(tmp_path):
    return flash_drives(tmp_path, KEY)


def test_every_promise_holds_and_every_fault_fires(drives):
    fired, outcomes = Counter(), Counter()
    for seed in range(SEEDS):
        verdict = Trial(seed, drives, KEY).run()
        assert verdict.breach is None, f"flycube campaign --seeds 1 --first {seed}"
        fired += verdict.fired
        outcomes += verdict.command_outcomes
    assert set(fired) == set(FAULTS)
    assert set(outcomes) >= {"done", "scheduled", "unsent", "unknown"}


def test_a_seed_replays_exactly_under_any_key(drives, tmp_path):
    def untagged(seed, drives, key):
        verdict = Trial(seed, drives, key).run()
        return [(time_s, frame[: -frames.TAG_SIZE]) for time_s, frame, _ in verdict.frames]

    other = Key(bytes(16))
    other_drives = flash_drives(tmp_path / "other", other)
    for seed in range(4):
        assert untagged(seed, drives, KEY) == untagged(seed, other_drives, other)


def append_to_firmware(drives, module, source):
    for drive in drives.values():
        with (drive / "slot0" / "lib" / "flycube_bus" / module).open("a") as file:
            file.write(source)


def a_ticket_is_never_spent(drives, patch):
    source = """
_handle = Dispatcher.handle
def _forgetful(self, body, by_radio):
    ticket = self._memory.ticket
    result = _handle(self, body, by_radio)
    self._memory.ticket = ticket
    return result
Dispatcher.handle = _forgetful
"""
    append_to_firmware(drives, "dispatch.py", source)


def only_the_radio_crc_is_trusted(drives, patch):
    append_to_firmware(drives, "frames.py", "is_authentic = lambda frame, mac: len(frame) > 11")
    patch.setattr(frames, "is_authentic", lambda frame, mac: len(frame) > frames.MIN_SIZE)
    unpack = objects.unpack

    def unchecked(transfer, blob):
        digest = objects.digest_of(blob[8:])
        with suppress(TypeError):
            name, data, _ = unpack(digest[:4], blob[:4] + digest[4:] + blob[8:])
            return name, data, transfer + blob[4:8]

    patch.setattr(objects, "unpack", unchecked)


def receipts_go_with_their_objects(drives, patch):
    discard = Store.discard

    def forgetful(self, sender, name):
        discard(self, sender, name)
        self._db.execute("DELETE FROM receipts WHERE sender = ? AND name = ?", (sender, name))

    patch.setattr(Store, "discard", forgetful)


def the_model_is_saved_before_its_round(drives, patch):
    mix = Replica.mix

    async def hasty(self, update, share):
        await mix(self, update, share)
        with self._node.checkpoint() as step:
            self.save(step)

    patch.setattr(Replica, "mix", hasty)


def a_receipt_is_given_before_the_commit(drives, patch):
    accept = Store.accept

    def hasty(self, sender, name, data, digest):
        vars(self).setdefault("cached", {})[sender, digest[:4]] = digest
        accept(self, sender, name, data, digest)

    patch.setattr(Store, "accept", hasty)
    patch.setattr(Store, "receipt", lambda self, *key: vars(self).get("cached", {}).get(key))


def a_full_disk_stops_the_algorithm(drives, patch):
    patch.setattr(supervisor, "FIRST_PAUSE_S", 1e9)


@pytest.mark.parametrize(
    ("plant", "promise", "sign"),
    [
        (a_ticket_is_never_spent, Promise.COMMAND_ONCE, "ran 2 times"),
        (only_the_radio_crc_is_trusted, Promise.OBJECT_WHOLE, "not as it was sent"),
        (receipts_go_with_their_objects, Promise.UPDATE_ONCE, "a second time"),
        (the_model_is_saved_before_its_round, Promise.UPDATE_ONCE, "one update weighs 0.7"),
        (a_receipt_is_given_before_the_commit, Promise.OBJECT_KEPT, "has not stored it"),
        (a_full_disk_stops_the_algorithm, Promise.PROGRESS, "have no result"),
    ],
)
def test_a_planted_bug_is_caught(drives, monkeypatch, plant, promise, sign):
    plant(drives, monkeypatch)
    breaches = (Trial(seed, drives, KEY).run().breach for seed in range(5 * SEEDS))
    assert any(breach and breach[0] == promise and sign in breach[1] for breach in breaches)
