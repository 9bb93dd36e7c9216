"""The flashed firmware on a board: telemetry, dispatch and the USB port."""

import pytest
from bench_kit import command, delivery_s, faults, post, telemetry

from flycube_bus.fields import Command
from flycube_hil.constellation import Constellation
from flycube_hil.usb import BUFFER_BYTES


def test_a_stock_board_on_usb_power_works():
    with Constellation([1]) as bench:
        values = telemetry(bench, 1)
        assert (values["mode"], values["radio"], values["faults"]) == ("nominal", "ok", 0)
        assert values["battery_mv"] is values["payload_mv"] is values["payload_ma"] is None
        assert values["bus_mv"] * values["bus_ma"] / 1000 == pytest.approx(207, rel=0.02)


def test_a_battery_and_an_ina260_are_read_where_fitted():
    with Constellation([1]) as bench:
        bench.boards[1].battery_v = 7.4
        bench.boards[1].fit_ina260()
        bench.loop.run_for(1)
        values = telemetry(bench, 1)
        assert values["battery_mv"] == pytest.approx(7400, abs=2)
        assert values["bus_mv"] == pytest.approx(7400, abs=7)
        assert (values["payload_mv"], values["payload_ma"]) == (5000, 130)


def test_the_bus_answers_by_radio_while_its_pi_is_down():
    with Constellation([1], [0]) as bench:
        bench.hosts[1].power_off()
        assert command(bench, 0, 1, "set_time", 1_800_000_000).outcome == "done"
        bench.loop.run_for(100)
        assert command(bench, 0, 1, "telemetry").values["utc_s"] == pytest.approx(
            1_800_000_100, abs=1
        )


def test_an_unknown_command_is_refused_with_the_reason():
    with Constellation([1]) as bench:
        result = command(bench, 1, 1, Command(99, "novel", ""))
        assert (result.outcome, result.reason) == ("refused", "unknown opcode")


@pytest.mark.parametrize("name", ["frequency_khz", "tx_power_dbm", "call_sign", "en_rf_on"])
def test_a_board_is_silent_until_its_radio_settings_are_whole(name):
    with Constellation([1, 2], settings={name: None}) as bench:
        post(bench, 1, [2], 100)
        assert delivery_s(bench, 1, timeout_s=300) is None
        assert (bench.transmissions, telemetry(bench, 1)["radio"]) == ([], "unconfigured")
        assert bench.boards[1].pins["EN_RF"].level is None


def test_en_rf_polarity_is_a_setting_and_a_wrong_one_is_reported():
    bench = Constellation([1, 2], settings={"en_rf_on": "low"})
    bench.boards[1].en_rf_on_level = False
    with bench:
        assert [telemetry(bench, node)["radio"] for node in (1, 2)] == ["ok", "failed"]
        assert faults(bench, 2)[0][0] == "radio"


def test_an_sd_card_is_started_before_the_radio():
    bench = Constellation([1])
    bench.boards[1].has_sd_card = True
    with bench:
        assert telemetry(bench, 1)["radio"] == "ok"


@pytest.mark.parametrize("damage", [bytes(range(256)) * 3, b"\xf1\xc1\x02\x01\x00half"])
def test_the_port_finds_its_place_after_damage_in_either_direction(damage):
    with Constellation([1]) as bench:
        port = bench.hosts[1].endpoint.port

        async def spoil():
            port._write(damage)
            port.feed(damage)

        bench.loop.run(spoil())
        assert command(bench, 1, 1, "ping", timeout_s=1).outcome == "done"


def test_a_pi_that_has_stopped_reading_holds_up_no_command():
    with Constellation([1], [0]) as bench:
        bench.boards[1].usb._unsent = BUFFER_BYTES
        bench.loop.run_for(30)
        assert command(bench, 0, 1, "reset").outcome == "done"
        bench.loop.run_for(5)
        assert bench.boards[1].boots == 2


def test_a_host_refuses_another_board_on_its_port():
    with Constellation([1, 2], [0]) as bench:
        bench.boards[1].usb.plug(None)
        bench.boards[2].usb.plug(None)
        bench.loop.call_soon(bench.boards[1].usb.plug, bench.hosts[2].endpoint.port)
        post(bench, 0, [1], 100)
        assert delivery_s(bench, 0, timeout_s=30) is None
        assert bench.stores[2].incoming() == []
        assert "node 1, not node 2" in bench.hosts[2].endpoint.port.trouble()
