"""What a station does in a pass with nobody watching."""

import pytest
from station_kit import listed_world, working_site

from flycube_bus import frames


def test_a_pass_drains_the_queue_and_then_keeps_house(tmp_path):
    with working_site(tmp_path, listed_world((100, 150), (150, 200), (500, 560))) as site:
        first, _, last = (site.mark(serial) for serial in (7, 8, 9))
        site.run_until(99)
        assert site.states(first) == ["queued"] and not site.sent_since(0)
        assert not site.station.status().satellites[0].in_contact

        site.run_until(110)
        assert site.marks() == [7, 8, 9] and site.states(last) == ["queued", "sent", "done"]
        (satellite,) = site.station.status().satellites
        assert satellite.in_contact and satellite.readings["mode"].value == "nominal"
        assert satellite.readings["snr_db"].value > 0

        site.run_until(400)
        assert not site.station.status().satellites[0].in_contact
        (past,) = site.archive.past_passes(10)
        span_s = (past.start_utc_s - site.start_utc_s, past.end_utc_s - site.start_utc_s)
        assert span_s == pytest.approx((100, 200), abs=0.01)
        samples = site.archive.replay(past.id).samples
        assert len(samples) >= 4
        assert samples[0].utc_s > site.station.command(last).history[-1][1]
        assert samples[-1].values["utc_s"] == pytest.approx(samples[-1].utc_s, abs=2)
        assert site.events("clock") == ["Set the clock, which was unknown."]
        assert "Command 3, mark serial=9: done" in site.events("command")
        (coming,) = site.station.planned_passes(10)
        assert (coming.rise_utc_s, coming.track) == (site.start_utc_s + 500, [])


def test_every_frame_to_and_from_the_host_is_archived_as_it_flew(tmp_path):
    with working_site(tmp_path, listed_world((5, 100))) as site:
        flown = []
        site.bench.air.tap = lambda record, data: flown.append(data)
        site.run_until(99)
        # The modem makes its own beacons, and its host never sees them.
        expected = [f.hex() for f in flown if (f[1], f[2]) != (0, frames.BEACON)]
        archived = site.archive.replay(site.archive.past_passes(1)[0].id).frames
        assert sorted(frame.hex for frame in archived) == sorted(expected)
        assert {(f.direction, f.hex[2:4], f.snr_db is None) for f in archived} == {
            ("up", "00", True),
            ("down", "01", False),
        }


def test_a_wrong_clock_is_set_and_each_fault_is_reported_once(tmp_path):
    with working_site(tmp_path) as site:
        site.run_for(5)
        site.queue("set_time", args={"utc_s": 1_700_000_000})
        site.run_for(200)
        assert site.events("clock")[1].endswith("s out.")
        site.bench.hosts[1].power_off()
        site.run_for(400)
        site.restart()
        site.run_for(200)
        assert len([text for text in site.events("fault") if "host_silent" in text]) == 1
        assert len(site.events("clock")) == 2


def test_a_beacon_counts_only_once_a_command_has_confirmed_its_session(tmp_path):
    with working_site(tmp_path) as site:
        site.station.set_transmit(False)
        site.run_for(130)
        assert site.archive.replay(1).frames and not site.archive.latest()
        site.station.set_transmit(True)
        site.run_for(5)
        site.station.set_transmit(False)
        silent_since_utc_s = site.utc_s()
        site.run_for(70)
        assert site.archive.latest()[1]["battery_mv"].utc_s > silent_since_utc_s


def test_a_dead_satellite_neither_holds_up_another_nor_fills_the_channel(tmp_path):
    with working_site(tmp_path, satellites=(1, 2)) as site:
        site.bench.boards[1].power_off()
        stuck, free = site.mark(1), site.mark(2, node_id=2)
        site.run_for(1000)
        assert (site.states(stuck), site.states(free)[-1]) == (["queued"], "done")
        assert [view.in_contact for view in site.station.status().satellites] == [False, True]
        assert sum(t.end_s - t.start_s for t in site.sent_since(0)) < 10
