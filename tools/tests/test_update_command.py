"""`flycube update`, as a user runs it."""

import json
import os
from importlib import resources

import pytest

EXAMPLE = resources.files("firmware_assets") / "examples" / "antenna_release.py"


@pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")
def test_an_update_changes_a_setting_and_the_key_and_keeps_the_rest(flycube, tmp_path):
    for folder in ("keys", "keys2"):
        flycube.succeeds("keys", "new", folder)
    slot = tmp_path / "drive" / "slot1"
    slot.parent.mkdir()
    flash = ("flash", "--role", "satellite", "--id", 3, "--keys", "keys", "--drive", "drive")
    flycube.succeeds(*flash, "--set", "call_sign=KEPT", "--extension", EXAMPLE)
    boards = flycube.start("emulate", "--drive", "drive", "--keys", "keys", "--json")
    port = ("--port", json.loads(boards.stdout.readline())["ports"]["3"])
    old, new = (*port, "--keys", "keys"), (*port, "--keys", "keys2")

    assert "not a board setting" in flycube.fails("update", "send", *old, "--set", "node_id=4")
    assert "does not have this update" in flycube.fails("update", "confirm", *old)
    sent = flycube.succeeds("update", "send", *old, "--set", "beacon_s=99", "--new-keys", "keys2")
    assert sent.splitlines()[:-1] == ["flycube.json"]
    assert "slot 1, confirmed" in flycube.succeeds("update", "confirm", *new)
    assert json.loads(flycube.succeeds("update", "status", *new, "--json"))["spare"] == "previous"

    settings = json.loads((slot / "flycube.json").read_text())
    assert (settings["beacon_s"], settings["call_sign"]) == (99, "KEPT")
    assert (slot / "extension.py").read_text().strip() == EXAMPLE.read_text().strip()
