"""Traps of the board and its driver that have caught others, sprung on the flashed firmware."""

import pytest
from bench_kit import command, delivery_s, faults, post, telemetry
from safety_kit import record, replay, sealed

from flycube_bus import frames, serial_frames
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_payload.errors import InputError


@pytest.mark.parametrize("rate", ["sf11/125", "sf12/125"])
def test_the_slowest_rates_get_ldro_and_outlast_the_drivers_two_second_timeout(rate):
    """Adafruit_CircuitPython_RFM9x 70."""
    with Constellation([1], [0], link=LinkSettings(rate=rate, signal_dbm=[(0, -135)])) as bench:
        post(bench, 0, [1], 500)
        assert delivery_s(bench, 0) is not None
        assert max(t.end_s - t.start_s for t in bench.transmissions) > 4
        assert (faults(bench, 0), bench.boards[0].radio.registers[0x26] & 8) == ([], 8)


def test_spreading_factor_6_cannot_be_chosen():
    """Adafruit_CircuitPython_RFM9x 94."""
    with pytest.raises(InputError, match="rate must be"):
        Constellation([1], settings={"rate": "sf6/125"})


def test_radioheads_flag_bits_are_plain_data():
    """Adafruit_CircuitPython_RFM9x 74: the driver's fourth byte holds its ACK and retry bits."""
    with Constellation([1], [0]) as bench:
        heard = []
        bench.hosts[1].endpoint.port.handlers[0x1F] = heard.append
        bodies = [bytes((flags,)) for flags in (0x00, 0x40, 0x80, 0xC0)]
        replay(bench, 1, [sealed(bench.key, 1, 0, 0x1F, body) for body in bodies])
        assert [frame.body for frame in heard] == bodies


@pytest.mark.parametrize(("size", "sent"), [(255, [255]), (256, []), (260, [])])
def test_an_oversize_frame_is_dropped_without_an_exception(size, sent):
    """pysquared 295. The driver would also write a length of 0 for 256 bytes."""
    with Constellation([1]) as bench:
        recorded = record(bench)
        frame = sealed(bench.key, 0, 1, frames.CHUNK, bytes(size - 11))
        bench.hosts[1].endpoint.port._put(serial_frames.SEND, b"\x01\xff\xff" + frame)
        bench.loop.run_for(1)
        assert [len(frame) for _, frame in recorded if frame[2] == frames.CHUNK] == sent
        assert faults(bench, 1) == []


def test_the_radio_works_before_boot_py_has_enabled_the_data_port():
    bench = Constellation([1], [0])
    (bench.boards[1].drive / "boot.py").unlink()
    with bench:
        assert command(bench, 0, 1, "telemetry").values["host"] == "silent"


def test_frames_for_a_host_that_has_dropped_dtr_do_not_pile_up():
    with Constellation([1], [0]) as bench:
        bench.hosts[1].power_off()
        post(bench, 0, [1], 1000)
        assert delivery_s(bench, 0, timeout_s=50) is None
        bench.hosts[1].power_on()
        assert delivery_s(bench, 0) is not None
        assert faults(bench, 1) == []


def test_a_write_to_the_drive_does_not_reload_the_bus():
    with Constellation([1]) as bench:
        assert bench.boards[1].interpreter.modules["supervisor"].runtime.autoreload is False


def test_the_cores_reset_count_in_nvm_0_wraps_without_spoiling_the_record():
    bench = Constellation([1])
    bench.boards[1].nvm.data[0] = 252
    with bench:
        command(bench, 1, 1, "tx_inhibit", 600)
        for _ in range(4):
            bench.boards[1].reset()
            values = telemetry(bench, 1)
            assert (values["mode"], values["inhibit_min"], values["faults"]) == ("nominal", 600, 0)
            assert values["resets"] is not None
