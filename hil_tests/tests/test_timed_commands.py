"""Commands that are stored to run at a UTC second."""

import pytest
from bench_kit import command, faults, telemetry
from safety_kit import DAY_S, MARK, MARKER, UTC_S, cut_power_in_next_write, marks, reboot

from flycube_hil.constellation import Constellation


@pytest.fixture
def bench():
    with Constellation([1], [0], extension=MARKER) as bench:
        assert command(bench, 0, 1, MARK, at_utc_s=UTC_S + 100).outcome == "scheduled"
        yield bench


def test_it_waits_while_the_time_is_unknown_across_resets_and_runs_once_on_time(bench):
    command(bench, 0, 1, "set_time", UTC_S)
    reboot(bench)
    bench.loop.run_for(1000)
    assert (telemetry(bench, 1)["utc_s"], marks(bench)) == (None, 0)
    command(bench, 0, 1, "set_time", UTC_S)
    bench.loop.run_for(98.5)
    assert marks(bench) == 0
    bench.loop.run_for(3)
    assert marks(bench) == 1

    reboot(bench)
    command(bench, 0, 1, "set_time", UTC_S)
    bench.loop.run_for(200)
    assert (marks(bench), telemetry(bench, 1)["timed_commands"]) == (1, 0)


@pytest.mark.parametrize(("cut_after_s", "runs"), [(0.01, 0), (0.04, 0), (0.07, 1)])
def test_a_power_cut_as_it_falls_due_can_lose_it_but_not_repeat_it(bench, cut_after_s, runs):
    cut_power_in_next_write(bench, 1, cut_after_s)
    for _ in range(2):
        command(bench, 0, 1, "set_time", UTC_S + 99)
        bench.loop.run_for(10)
    assert (bench.boards[1].boots, marks(bench)) == (2, runs)


def test_a_timed_reset_is_not_a_reset_loop(bench):
    command(bench, 0, 1, "reset", at_utc_s=UTC_S + 1)
    for _ in range(2):
        command(bench, 0, 1, "set_time", UTC_S)
        bench.loop.run_for(10)
    assert bench.boards[1].boots == 2


def test_one_that_is_over_a_day_late_is_logged_and_dropped(bench):
    command(bench, 0, 1, "set_time", UTC_S + 2 * DAY_S)
    bench.loop.run_for(1)
    assert (marks(bench), faults(bench, 1)) == (0, [("timed_command", "200 expired")])


def test_a_ninth_is_refused_and_all_can_be_cleared(bench):
    outcomes = [command(bench, 0, 1, MARK, at_utc_s=UTC_S).outcome for _ in range(8)]
    assert outcomes == ["scheduled"] * 7 + ["refused"]
    command(bench, 0, 1, "clear_timed")
    reboot(bench)
    assert telemetry(bench, 1)["timed_commands"] == 0
