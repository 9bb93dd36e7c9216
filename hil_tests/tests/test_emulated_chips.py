"""Adafruit's drivers, used as their authors intend, against the emulated chips."""

import pytest

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings

PRELUDE = """
import sys
sys.path.insert(0, "slot0/lib")
import adafruit_rfm9x, board, digitalio, time
digitalio.DigitalInOut(board.EN_RF).switch_to_output(True)
select, reset = digitalio.DigitalInOut(board.RF1_CS), digitalio.DigitalInOut(board.RF1_RST)
radio = adafruit_rfm9x.RFM9x(board.SPI(), select, reset, 433.0)
"""
LISTEN = """
while True:
    packet = radio.receive(timeout=1)
    if packet:
        print(len(packet), bytes(packet[:2]))
"""
PAUSE = "time.sleep(5 - time.monotonic())\n"


def run_programs(*programs, duration_s=2, prepare=None, **link):
    bench = Constellation(range(len(programs)), link=LinkSettings(**link), with_hosts=False)
    for board, program in zip(bench.boards.values(), programs, strict=True):
        (board.drive / "code.py").write_text(PRELUDE + program)
        if prepare:
            prepare(board)
    with bench:
        bench.loop.run_for(duration_s)
    return bench


def test_the_driver_leaves_the_registers_that_its_source_and_the_datasheet_predict():
    registers = run_programs("").boards[0].radio.registers
    expected = {0x01: 0x89, 0x06: 0x6C, 0x07: 0x40, 0x08: 0x00, 0x09: 0xC8, 0x0E: 0, 0x0F: 0}
    expected |= {0x1D: 0x72, 0x1E: 0x74, 0x21: 8, 0x26: 0, 0x2F: 0x40, 0x31: 0x43, 0x36: 3}
    expected |= {0x37: 0x0A, 0x39: 0x12, 0x42: 0x12, 0x4D: 0x84}
    assert {address: registers[address] for address in expected} == expected


@pytest.mark.parametrize(
    ("factor", "bandwidth_khz", "size", "expected_ms"),
    [
        (7, 500, 5, 7.744),
        (7, 500, 252, 98.624),
        (7, 500, 255, 99.904),
        (7, 250, 255, 199.808),
        (7, 125, 255, 399.616),
        (9, 125, 255, 1250.304),
        (10, 125, 255, 2295.808),
        (12, 125, 255, 9019.392),
    ],
)
def test_a_packet_takes_its_datasheet_airtime(factor, bandwidth_khz, size, expected_ms):
    sender = f"""
radio.spreading_factor, radio.signal_bandwidth = {factor}, {bandwidth_khz}000
radio.low_datarate_optimize = {factor == 12}
radio._write_u8(0x22, {size})
radio.transmit()
"""
    (frame,) = run_programs(sender).transmissions
    assert (frame.size, (frame.end_s - frame.start_s) * 1000) == (size, pytest.approx(expected_ms))


def test_a_packet_crosses_between_stock_drivers():
    bench = run_programs(PAUSE + "print(radio.send(b'hi' + bytes(249)))", LISTEN)
    assert [board.console for board in bench.boards.values()] == [["True"], ["251 b'hi'"]]


@pytest.mark.parametrize(
    "difference",
    [
        "radio.frequency_mhz = 434.0",
        "radio.spreading_factor = 8",
        "radio.signal_bandwidth = 250000",
        "radio.low_datarate_optimize = True",
        "radio._write_u8(0x39, 0x34)",
    ],
)
def test_a_receiver_tuned_otherwise_hears_nothing(difference):
    bench = run_programs(PAUSE + "radio.send(b'hi')", difference + LISTEN)
    assert (len(bench.transmissions), bench.boards[1].console) == (1, [])


def test_overlapping_packets_collide_and_neither_sender_hears_the_other():
    def talker(delay_s):
        return PAUSE + f"time.sleep({delay_s})\nradio.send(bytes(50))" + LISTEN

    overlapping = run_programs(talker(0), talker(0.02), LISTEN)
    assert [board.console for board in overlapping.boards.values()] == [[], [], []]
    apart = run_programs(talker(0), talker(0.2), LISTEN)
    assert len(apart.boards[2].console) == 2


def test_a_packet_below_the_datasheet_sensitivity_is_lost():
    def heard(signal_dbm):
        bench = run_programs(PAUSE + "radio.send(b'hi')", LISTEN, signal_dbm=[(0, signal_dbm)])
        return len(bench.boards[1].console)

    assert (heard(-125), heard(-125.1)) == (1, 0)


def test_the_drivers_known_traps_are_reproduced():
    oversize = run_programs("print(radio.send(bytes(252)))", duration_s=3)
    assert (oversize.transmissions, oversize.boards[0].console) == ([], ["False"])
    for setting in ("radio.spreading_factor = 6\n", "radio.spreading_factor = 12\n"):
        bench = run_programs(setting + PAUSE + "radio.send(b'hi')", setting + LISTEN, duration_s=4)
        assert bench.boards[1].console == []


def test_the_ina260_driver_reads_the_supply_and_hangs_when_not_triggered_again():
    program = """
import adafruit_ina260
chip = adafruit_ina260.INA260(board.I2C())
print(chip.voltage, chip.current, chip.power)
chip.mode = adafruit_ina260.Mode.TRIGGERED
print(chip.voltage)
print(chip.voltage)
"""
    bench = run_programs(program, duration_s=0, prepare=lambda board: board.fit_ina260())
    # 653 mW at 5 V, in steps of 1.25 mA and 10 mW.
    assert bench.boards[0].console == ["5.0 130.0 650", "5.0"]


@pytest.mark.parametrize("module", ["hashlib", "typing", "asyncio", "numpy"])
def test_a_module_that_the_board_lacks_cannot_be_imported(module):
    (printed,) = run_programs(f"import {module}", duration_s=0).boards[0].console
    assert f"no module named '{module}'" in printed
