"""Two benchmarks at a small size: their peers and their loads, not their speed."""

import pytest

from flycube_tools.benchmarks import archive, emulator, run_benchmark


def test_the_archive_is_timed_against_radios_that_airtime_allows(monkeypatch):
    monkeypatch.setattr(archive, "VALUES", 20_000)
    monkeypatch.setattr(archive, "POINTS", 20)
    metrics = run_benchmark("archive", 0)["metrics"]
    assert metrics.keys() >= {"intake", "plot_s"}
    # SF7 at 500 kHz carries 21,875 bit/s, and a value takes at least a byte.
    assert 0 < metrics["intake"]["peer"] < 13 * 21_875 / 8


def test_the_emulator_is_timed_with_its_channel_full(monkeypatch):
    monkeypatch.setattr(emulator, "_SPAN_S", 30)
    metrics = run_benchmark("emulator", 0)["metrics"]
    assert metrics["time_s"]["peer"] == 30
    assert metrics["airtime_s"]["ours"] == pytest.approx(30, rel=0.2)
