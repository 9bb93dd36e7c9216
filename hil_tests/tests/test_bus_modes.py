"""Modes, and the timers that move between them."""

from itertools import pairwise

from bench_kit import command, delivery_s, faults, post, telemetry
from safety_kit import HOUR_S, UTC_S, of_kind, reboot, record, replay, starts_s

from flycube_bus import frames
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings

QUIET = LinkSettings(beacon_s=600)


def mode(bench):
    return telemetry(bench, 1)["mode"]


def test_low_power_begins_at_6_0_volts_and_ends_at_6_6():
    with Constellation([1]) as bench:
        seen = []
        for volts in (7.4, 6.05, 5.95, 6.05, 6.55, 6.65, 6.05):
            bench.boards[1].battery_v = volts
            bench.loop.run_for(10)
            seen.append(mode(bench))
        assert seen == ["nominal"] * 2 + ["low_power"] * 3 + ["nominal"] * 2
        assert faults(bench, 1) == [("low_battery", "")]


def test_in_low_power_a_satellite_answers_and_beacons_less_and_its_objects_wait():
    with Constellation([1], [0]) as bench:
        bench.boards[1].battery_v = 5.8
        bench.loop.run_for(60)
        began_s = bench.loop.now_s
        post(bench, 1, [0], 1000)
        assert delivery_s(bench, 1, timeout_s=1200) is None
        assert 4 <= len(starts_s(bench, 1, began_s)) <= 6
        assert command(bench, 0, 1, "telemetry").values["mode"] == "low_power"
        bench.boards[1].battery_v = 7.4
        assert delivery_s(bench, 1) < 60


def test_commanded_safe_mode_stops_relaying_and_outlasts_a_reset():
    with Constellation([1], [0]) as bench:
        command(bench, 0, 1, "set_mode", "safe")
        reboot(bench)
        post(bench, 1, [0], 100)
        assert (delivery_s(bench, 1, timeout_s=700), mode(bench)) == (None, "safe")
        assert command(bench, 0, 1, "set_mode", "nominal").outcome == "done"
        assert delivery_s(bench, 1) < 60


def test_a_satellite_is_silent_after_every_reset_until_it_is_deployed():
    with Constellation([1], [0], settings={"silence_min": 30}) as bench:
        for _ in range(2):
            reset_s = bench.loop.now_s
            reboot(bench)
            assert (mode(bench), command(bench, 0, 1, "ping").outcome) == ("boot", "unsent")
            bench.loop.run_for(1900)
            assert 1800 < starts_s(bench, 1, reset_s)[0] - reset_s < 1870
        assert command(bench, 0, 1, "deployed", "yes").outcome == "done"
        reboot(bench)
        assert command(bench, 0, 1, "telemetry").values["mode"] == "nominal"
        bench.boards[1].nvm.data[100] ^= 1
        reboot(bench)
        assert mode(bench) == "boot"


def test_beacons_carry_the_call_sign_in_the_clear_at_least_once_a_period():
    with Constellation([1], [0], settings={"call_sign": "N0CALL"}) as bench:
        recorded, heard = record(bench), []
        bench.hosts[0].endpoint.commander.on_beacon = heard.append
        bench.loop.run_for(600)
        assert {frame[3:13] for _, frame in recorded} == {b"N0CALL\0\0\0\0"}
        assert {(beacon.node_id, beacon.call_sign) for beacon in heard} == {(1, "N0CALL")}
        assert max(b - a for a, b in pairwise([4, *starts_s(bench, 1), 604])) < 60.1
        command(bench, 0, 1, "ping")
        bench.loop.run_for(600)
        assert len(of_kind(recorded, frames.BEACON, 0)) == 1


def test_command_loss_resets_into_a_safe_mode_that_ends_by_itself():
    with Constellation([1], link=QUIET, settings={"command_loss_h": 1}) as bench:
        bench.loop.run_for(HOUR_S - 30)
        # The Pi's own commands prove nothing about the uplink.
        assert mode(bench) == "nominal"
        bench.loop.run_for(60)
        assert (mode(bench), faults(bench, 1)) == ("safe", [("command_loss", "")])
        bench.loop.run_for(6 * HOUR_S + 600)
        assert (mode(bench), bench.boards[1].boots) == ("nominal", 2)


def test_a_new_command_holds_off_command_loss_and_a_replayed_one_does_not():
    with Constellation([1], [0], link=QUIET, settings={"command_loss_h": 1}) as bench:
        recorded = record(bench)
        bench.loop.run_for(3000)
        command(bench, 0, 1, "ping")
        bench.loop.run_for(3000)
        assert bench.boards[1].boots == 1
        replay(bench, 1, of_kind(recorded, frames.COMMAND))
        bench.loop.run_for(700)
        assert bench.boards[1].boots == 2


def test_setting_the_clock_moves_no_timer():
    with Constellation([1], [0], settings={"command_loss_h": 1}) as bench:
        command(bench, 0, 1, "tx_inhibit", 30)
        for utc_s in (UTC_S, 4_000_000_000, 1_600_000_000):
            assert command(bench, 1, 1, "set_time", utc_s).outcome == "done"
            bench.loop.run_for(25)
        values = telemetry(bench, 1)
        assert (values["mode"], values["inhibit_min"], bench.boards[1].boots) == ("nominal", 29, 1)
