"""The antenna example, and extensions that are written badly."""

import pytest
from bench_kit import command, faults, telemetry
from safety_kit import ANTENNA, reboot

from flycube_bus.fields import Command, Field
from flycube_hil.constellation import Constellation

EXAMPLE = {}
exec(ANTENNA, EXAMPLE)
ARM, RELEASE = EXAMPLE["COMMANDS"]


def watch_wire(bench):
    """A list that gains the times at which the burn wire goes on and off."""
    board, edges_s = bench.boards[1], []

    def on_change(level):
        if bool(level) != len(edges_s) % 2:
            edges_s.append(max(board.processor.now_s if level else 0, bench.loop.now_s))

    board.pins["BURN1"].on_change = on_change
    return edges_s


def test_the_antenna_burns_once_for_each_arming_and_for_the_time_given():
    with Constellation([1], [0], extension=ANTENNA) as bench:
        edges_s = watch_wire(bench)
        bench.hosts[0].endpoint.commander.telemetry += EXAMPLE["SENSORS"]
        assert command(bench, 0, 1, RELEASE, 3).reason == "send antenna_arm first"
        command(bench, 0, 1, ARM)
        assert command(bench, 0, 1, "telemetry").values["antenna"] == "armed"
        assert command(bench, 0, 1, RELEASE, 3).outcome == "done"
        bench.loop.run_for(10)
        assert command(bench, 0, 1, RELEASE, 3).outcome == "refused"
        on_s, off_s = edges_s
        assert off_s - on_s == pytest.approx(3, abs=0.26)
        assert bench.boards[1].pins["RELAY_A"].level is False


@pytest.mark.parametrize("lapse", [reboot, lambda bench: bench.loop.run_for(61)])
def test_arming_lapses_after_a_minute_or_a_reset(lapse):
    with Constellation([1], extension=ANTENNA) as bench:
        command(bench, 1, 1, ARM)
        lapse(bench)
        assert command(bench, 1, 1, RELEASE, 3).outcome == "refused"
        assert not bench.boards[1].pins["BURN1"].was_driven_high


def test_the_antenna_cannot_be_armed_during_the_silence_timer():
    with Constellation([1], extension=ANTENNA, settings={"silence_min": 30}) as bench:
        assert command(bench, 1, 1, ARM).outcome == "refused"


def crash(bench):
    bench.boards[1].pins["RF1_IO0"].source = lambda: 1 // 0


@pytest.mark.parametrize("event", [reboot, crash])
def test_a_reset_or_a_crash_ends_a_burn_at_once(event):
    with Constellation([1], extension=ANTENNA) as bench:
        # A board that has just reset several times is the slowest to restart.
        for _ in range(4):
            reboot(bench)
        edges_s = watch_wire(bench)
        command(bench, 1, 1, ARM)
        command(bench, 1, 1, RELEASE, 10)
        bench.loop.run_for(1)
        event(bench)
        bench.loop.run_for(30)
        on_s, off_s = edges_s
        assert off_s - on_s < 2


def installing(*lines):
    head = "from flycube_bus.fields import Command, Field\ndef install(bus):"
    return "\n    ".join((head, *lines)).encode()


@pytest.mark.parametrize(
    ("extension", "detail"),
    [
        (b"import numpy", "ImportError"),
        (b"def install(", "SyntaxError"),
        (b"def instal(bus): pass", "AttributeError"),
        (installing("bus.add_command(Command(1, 'mine', ''), print)"), "opcode not 128..255"),
        (installing(*["bus.add_command(Command(128, 'a', ''), print)"] * 2), "opcode 128 is taken"),
        (
            installing("bus.add_command(Command(128, 'a', '', reply=[Field('b', '232s')]), print)"),
            "reply is too long",
        ),
        (installing("bus.add_sensor(Field('a', '200s'), str)"), "telemetry is full"),
        (installing("bus.add_sensor(Field('a'), lambda: 1 // 0)"), "ZeroDivisionError"),
        (installing("bus.add_sensor(Field('a'), lambda: float('nan'))"), "ValueError"),
        (installing("bus.add_task(100, lambda: 1 // 0)"), "ZeroDivisionError"),
    ],
)
def test_a_faulty_extension_is_logged_and_the_bus_goes_on(extension, detail):
    with Constellation([1], [0], extension=extension) as bench:
        assert command(bench, 0, 1, "telemetry").values["mode"] == "nominal"
        ((fault, logged),) = faults(bench, 1)
        assert (fault, detail in logged, bench.boards[1].boots) == ("extension", True, 1)


def test_the_longest_reply_fills_a_frame_and_a_raising_handler_is_reported():
    extension = installing(
        "bus.add_command(Command(128, 'a', '', reply=[Field('b', '231s')]), lambda: ['x' * 300])",
        "bus.add_command(Command(129, 'c', ''), lambda: 1 // 0)",
    )
    with Constellation([1], [0], extension=extension) as bench:
        longest = Command(128, "a", "", reply=[Field("b", "231s")])
        assert command(bench, 0, 1, longest).values == {"b": "x" * 231}
        assert max(transmission.size for transmission in bench.transmissions) == 255
        assert command(bench, 0, 1, Command(129, "c", "")).outcome == "failed"
        assert telemetry(bench, 1)["faults"] == 1
