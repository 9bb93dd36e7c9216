"""The link benchmark runs in virtual time, so its figures are the same on any computer."""

import json

import pytest


def test_the_link_keeps_its_goodput(flycube):
    metrics = json.loads(flycube.succeeds("bench", "link", "--json"))["metrics"]
    ours, peer = ({name: m[side] for name, m in metrics.items()} for side in ("ours", "peer"))
    # The FLyCube authors' rate, and the ceiling that airtime sets.
    assert peer["clean"] == pytest.approx(1586, rel=0.002)
    assert 2200 <= ours["clean"] < 2512
    assert ours["lossy"] >= max(1950, 2 * peer["lossy"])
    assert ours["broadcast"] >= 5 * peer["broadcast"]
    assert ours["very_lossy"] >= ours["clean"] / 1.7
