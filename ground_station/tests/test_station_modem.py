"""The transmit switch, a modem that goes away, and Doppler correction, as seen on the air."""

from random import Random

import pytest
from station_kit import orbiting_world, working_site

from flycube_ground.station.catalogue import BUILT_IN
from flycube_hil.air import CARRIER_STEP_HZ, Waveform


@pytest.mark.parametrize("delay_s", [1.0, 1.37, 2.11])
def test_the_switch_silences_a_transfer_at_once_and_across_restarts(tmp_path, delay_s):
    with working_site(tmp_path) as site:
        bench = site.bench
        bench.stores[0].post([1], "model", Random(0).randbytes(100_000))
        site.run_for(delay_s)
        assert site.sent_since(bench.loop.now_s - 0.5)
        site.station.set_transmit(False)
        # The time that two messages to the modem and back may take.
        silent_from_s = bench.loop.now_s + 0.05
        waiting = site.mark(1)
        site.run_for(100)
        site.restart()
        site.run_for(100)
        bench.boards[0].reset()
        site.run_for(100)
        assert not site.sent_since(silent_from_s)
        assert not site.station.status().transmit_enabled and site.states(waiting) == ["queued"]

        site.station.set_transmit(True)
        site.restart()
        site.run_for(200)
        assert site.marks() == [1] and not bench.stores[0].undelivered("model")


def test_a_modem_that_was_away_when_the_switch_was_thrown_is_silenced_on_its_return(tmp_path):
    with working_site(tmp_path) as site:
        site.run_for(5)
        port, usb = site.bench.hosts[0].endpoint.port, site.bench.boards[0].usb
        usb.plug(None)
        site.station.set_transmit(False)
        silent_from_s = site.bench.loop.now_s
        site.run_for(1)
        usb.plug(port)
        site.run_for(200)
        assert not site.sent_since(silent_from_s)


def test_an_unplugged_modem_shows_at_once_and_work_goes_on_when_it_returns(tmp_path):
    with working_site(tmp_path) as site:
        site.run_for(5)
        site.bench.boards[0].power_off()
        waiting = site.mark(1)
        site.run_for(0.001)
        status = site.station.status()
        assert not status.modem_connected and "does not answer" in status.modem_trouble
        assert "lost" in site.events("modem")[-1] and not status.satellites[0].in_contact
        site.restart()
        site.run_for(100)
        assert site.states(waiting) == ["queued"]
        site.bench.boards[0].reset()
        site.run_for(30)
        assert site.station.status().modem_trouble == "" and site.marks() == [1]
        assert site.events("modem")[-1] == "The modem is connected."


def offset_hz(site, node_id=0):
    (antenna,) = (a for a in site.bench.air.antennas if a.node_id == node_id)
    return antenna.waveform.carrier * CARRIER_STEP_HZ - 437e6


def test_the_modem_follows_doppler_with_opposite_signs_up_and_down(tmp_path):
    with working_site(tmp_path, orbiting_world()) as site:
        coming = site.station.planned_passes(1)[0]
        sending_hz = []
        site.bench.air.tap = lambda record, _: record.sender or sending_hz.append(offset_hz(site))
        for utc_s, sign in ((coming.rise_utc_s + 10, 1), (coming.set_utc_s - 10, -1)):
            site.run_for(utc_s - site.utc_s())
            ping = site.queue("ping")
            site.run_for(1)
            shift_hz = site.station.status().doppler_hz
            assert site.states(ping)[-1] == "done" and 1000 < sign * shift_hz < 11_000
            assert offset_hz(site) == pytest.approx(shift_hz, abs=100)
            assert sending_hz[-1] == pytest.approx(-shift_hz, abs=300)
        site.run_for(20)
        assert site.station.status().doppler_hz is None and abs(offset_hz(site)) < CARRIER_STEP_HZ


def test_a_doppler_shift_lapses_by_itself(tmp_path):
    with working_site(tmp_path) as site:
        commander = site.bench.hosts[0].endpoint.commander
        site.run_for(5)
        site.bench.loop.run(commander.command(0, BUILT_IN["doppler"], [-9000]))
        site.run_for(1)
        assert offset_hz(site) == pytest.approx(-9000, abs=100)
        site.run_for(40)
        assert abs(offset_hz(site)) < CARRIER_STEP_HZ


def test_the_air_tolerates_a_quarter_of_the_bandwidth():
    def at(offset_hz):
        return Waveform(round((437e6 + offset_hz) / CARRIER_STEP_HZ), 10, 125, False, 0x12)

    assert at(0).is_near(at(-31_000)) and not at(0).is_near(at(31_500))
