"""Nobody can press reset: hangs, crashes and failed parts are reported and mended unaided."""

import pytest
from bench_kit import command, delivery_s, faults, post, telemetry
from safety_kit import HOUR_S, reboot

from flycube_bus.dictionary import COMMANDS
from flycube_hil.board import HAZARDOUS_PINS
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings

HANG = """
import time
def install(bus):
    def task():
        while bus.clock.ms >= {after_ms}:
            time.sleep(1)
    bus.add_task(1000, task)
"""


def test_the_watchdog_ends_a_hang_within_16_seconds():
    with Constellation([1], [0], extension=HANG.format(after_ms=100_000).encode()) as bench:
        bench.boards[0].power_off()
        bench.loop.run_for(105)
        assert bench.boards[1].boots == 1
        bench.loop.run_for(15)
        assert bench.boards[1].boots == 2
        assert telemetry(bench, 1)["mode"] == "nominal"


def test_an_extension_that_hangs_a_new_board_at_every_boot_is_left_out():
    with Constellation([1], extension=HANG.format(after_ms=0).encode()) as bench:
        bench.loop.run_for(200)
        assert (telemetry(bench, 1)["mode"], faults(bench, 1)[-1]) == ("safe", ("reset_loop", ""))
        bench.loop.run_for(600)
        assert (telemetry(bench, 1)["mode"], bench.boards[1].boots) == ("nominal", 6)


def test_a_ground_modem_that_is_often_replugged_still_relays():
    with Constellation([1], [0]) as bench:
        for _ in range(6):
            reboot(bench, 0)
        assert command(bench, 0, 1, "ping").outcome == "done"


def test_commanded_resets_are_not_a_reset_loop():
    with Constellation([1], [0]) as bench:
        for _ in range(6):
            assert command(bench, 0, 1, "reset").outcome == "done"
            bench.loop.run_for(4)
        assert (telemetry(bench, 1)["mode"], bench.boards[1].boots) == ("nominal", 7)


@pytest.mark.parametrize(("failures", "boots"), [(9, 1), (10, 2)])
def test_exceptions_in_the_loop_are_logged_and_ten_in_a_row_reset_the_board(failures, boots):
    with Constellation([1], [0]) as bench:
        left = [0] * failures
        bench.boards[1].pins["BATTERY"].source = lambda: 1 // left.pop() if left else 0
        bench.loop.run_for(20)
        entry = command(bench, 0, 1, "fault", 0).values
        assert (entry["fault"], entry["detail"][:17]) == ("exception", "ZeroDivisionError")
        assert bench.boards[1].boots == boots


def test_a_board_that_cannot_start_retries_ever_more_slowly_and_never_gives_up():
    bench = Constellation([1])
    board = bench.boards[1]
    settings = (board.drive / "slot0/flycube.json").read_text()
    (board.drive / "slot0/flycube.json").write_text("{")
    with bench:
        bench.loop.run_for(HOUR_S)
        assert board.boots <= 16
        assert board.nvm.writes <= 2
        (board.drive / "slot0/flycube.json").write_text(settings)
        bench.loop.run_for(610)
        assert "exception" in dict(faults(bench, 1))


@pytest.mark.parametrize("reason", ["BROWNOUT", "HARD_FAULT"])
def test_the_cores_safe_mode_is_left_and_can_be_read_of_by_radio(reason):
    with Constellation([1], [0]) as bench:
        reboot(bench, reason=reason)
        entry = command(bench, 0, 1, "fault", 0).values
        assert (entry["fault"], entry["detail"]) == ("core_safe_mode", reason)


def test_safe_mode_from_the_button_is_left_alone():
    with Constellation([1]) as bench:
        reboot(bench, reason="USER")
        bench.loop.run_for(100)
        assert bench.boards[1].boots == 2


def test_the_log_keeps_the_twelve_latest_faults_and_a_flood_of_them_spares_the_flash():
    flood = b"""
def install(bus):
    def task():
        raise OSError(bus.clock.ms // 10000)
    bus.add_task(5000, task)
"""
    with Constellation([1], link=LinkSettings(beacon_s=600), extension=flood) as bench:
        bench.loop.run_for(HOUR_S + 2)
        assert faults(bench, 1) == [("extension", f"OSError({n})") for n in range(360, 348, -1)]
        assert command(bench, 1, 1, "fault", 1).values["repeats"] == 1
        assert bench.boards[1].nvm.writes <= 3
        command(bench, 1, 1, "clear_faults")
        assert command(bench, 1, 1, "fault", 1).outcome == "refused"


@pytest.mark.parametrize(
    ("address", "name", "field"), [(0x4A, "ADM1176", "bus_mv"), (0x40, "INA260", "payload_mv")]
)
def test_a_sensor_that_vanishes_reads_as_missing_until_it_is_back(address, name, field):
    with Constellation([1]) as bench:
        board = bench.boards[1]
        board.fit_ina260()
        bench.loop.run_for(1)
        assert telemetry(bench, 1)[field]
        chip = board.i2c.pop(address)
        assert (telemetry(bench, 1)[field], faults(bench, 1)) == (None, [("sensor", name)])
        board.i2c[address] = chip
        assert telemetry(bench, 1)[field] == pytest.approx(5000, abs=7)


def test_an_adm1176_that_restarts_is_set_up_again():
    with Constellation([1]) as bench:
        telemetry(bench, 1)
        bench.boards[1].i2c[0x4A].restart()
        assert telemetry(bench, 1)["bus_mv"] is None
        assert telemetry(bench, 1)["bus_mv"] == pytest.approx(5000, abs=7)


def test_an_ina260_left_in_triggered_mode_does_not_hang_the_bus():
    with Constellation([1]) as bench:
        bench.boards[1].fit_ina260().write(b"\x00\x61\x23")
        bench.loop.run_for(1)
        assert [telemetry(bench, 1)["payload_mv"] for _ in range(3)] == [5000] * 3


@pytest.mark.parametrize("after_s", [0, 0.5, 0.55, 1.01])
def test_a_radio_that_hangs_during_a_transfer_is_reset(after_s):
    with Constellation([1], [0]) as bench:
        post(bench, 1, [0], 10_000)
        bench.loop.run_for(after_s)
        bench.boards[1].radio.hung = True
        assert delivery_s(bench, 1) < 30
        assert faults(bench, 1) == [("radio", "transmission never ended")]


def test_a_deaf_radio_that_has_nothing_to_send_is_reset_within_half_an_hour():
    with Constellation([1], [0]) as bench:
        bench.boards[0].radio.hung = True
        bench.loop.run_for(1700)
        assert telemetry(bench, 0)["frames_heard"] == 0
        bench.loop.run_for(180)
        assert telemetry(bench, 0)["frames_heard"] > 0


def test_a_radio_that_resets_itself_is_set_up_again():
    with Constellation([1], [0], link=LinkSettings(beacon_s=600)) as bench:
        bench.boards[1].radio.reset()
        assert command(bench, 0, 1, "fault", 0, timeout_s=10).values["fault"] == "radio"


def test_a_dead_radio_is_reported_on_usb_and_used_again_when_it_returns():
    with Constellation([1], [0]) as bench:
        post(bench, 1, [0], 10_000)
        bench.loop.run_for(1)
        bench.boards[1].radio.dead = True
        bench.loop.run_for(600)
        assert telemetry(bench, 1)["radio"] == "failed"
        bench.boards[1].radio.dead = False
        assert delivery_s(bench, 1) < 60
        assert (bench.boards[1].boots, set(dict(faults(bench, 1)))) == (1, {"radio"})


def test_a_silent_pi_is_reported_by_radio():
    with Constellation([1], [0]) as bench:
        bench.hosts[1].power_off()
        bench.loop.run_for(70)
        assert command(bench, 0, 1, "telemetry").values["host"] == "silent"
        assert command(bench, 0, 1, "fault", 0).values["fault"] == "host_silent"
        bench.hosts[1].power_on()
        assert command(bench, 0, 1, "telemetry").values["host"] == "alive"


def test_no_stock_code_touches_a_burn_wire_or_cuts_the_power():
    bench = Constellation([1], [0])
    board, driven, written = bench.boards[1], [], set()
    for name in HAZARDOUS_PINS:
        board.pins[name].on_change = driven.append
    monitor = board.i2c[0x4A]
    write = monitor.write
    monitor.write = lambda data: (written.add(data), write(data))
    with bench:
        for declared in COMMANDS:
            args = [field.choices[0] if field.choices else field.low for field in declared.args]
            assert command(bench, 1, 1, declared, *args).outcome in ("done", "refused")
            bench.loop.run_for(70)
        for reason in ("BROWNOUT", "HARD_FAULT"):
            reboot(bench, reason=reason)
        post(bench, 1, [0], 1000)
        assert delivery_s(bench, 1) is not None
    assert (driven, written) == ([], {b"\x05"})
