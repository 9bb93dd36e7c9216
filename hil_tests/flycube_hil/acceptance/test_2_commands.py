"""Every command, on every board, judged by its effect where the board can show one."""

import time

from flycube_hil.harness.bench import Bench


def _expect(bench: Bench, node: int, name: str, wanted: object) -> None:
    found = bench.telemetry(node)[name]
    assert found == wanted, f"Node {node}: {name} is {found}, not {wanted}."


def test_clock_and_timed_commands(bench: Bench, bench_node: int) -> None:
    bench.command(bench_node, "ping")
    now_s = int(time.time())
    bench.command(bench_node, "set_time", now_s)
    ahead_s = bench.telemetry(bench_node)["utc_s"] - now_s
    assert 0 <= ahead_s <= 30, f"Node {bench_node}: the clock is {ahead_s} s from what was set."
    bench.command(bench_node, "clear_timed")
    bench.attempt(bench_node, "ping", at_utc_s=now_s + 3600)
    _expect(bench, bench_node, "timed_commands", 1)
    bench.command(bench_node, "clear_timed")
    _expect(bench, bench_node, "timed_commands", 0)


def test_fault_log(bench: Bench, bench_node: int) -> None:
    now_s = int(time.time())
    bench.command(bench_node, "set_time", now_s)
    bench.command(bench_node, "clear_faults")
    # A timed command that is two days late is the one fault that is harmless to cause.
    bench.attempt(bench_node, "ping", at_utc_s=now_s - 2 * 86400)
    what = f"node {bench_node} to log a late command"
    bench.wait_until(lambda: bench.telemetry(bench_node)["faults"], 30, what)
    logged = bench.command(bench_node, "fault", 0)["fault"]
    assert logged == "timed_command", f"Node {bench_node} logged the fault {logged}."
    bench.command(bench_node, "clear_faults")
    _expect(bench, bench_node, "faults", 0)


def test_modes_and_inhibit(bench: Bench, bench_node: int) -> None:
    # The state that a launch needs, so the suite can never leave a board armed.
    bench.command(bench_node, "deployed", "no")
    try:
        bench.command(bench_node, "set_mode", "safe")
        _expect(bench, bench_node, "mode", "safe")
        bench.command(bench_node, "tx_inhibit", 1)
        _expect(bench, bench_node, "inhibit_min", 1)
    finally:
        bench.command(bench_node, "tx_resume")
        bench.command(bench_node, "set_mode", "nominal")
    _expect(bench, bench_node, "inhibit_min", 0)
    _expect(bench, bench_node, "mode", "nominal")


def test_radio_settings(bench: Bench, bench_node: int) -> None:
    bench.need(bench_node)
    bench.need_radio()
    # Only the flashed settings are known to be allowed.
    flashed = [bench.boards[bench_node][name] for name in ("frequency_khz", "tx_power_dbm", "rate")]
    bench.command(bench_node, "radio_try", *flashed, 60)
    bench.wait_until(
        lambda: bench.attempt(bench_node, "radio_confirm", 1).outcome == "done",
        30,
        f"node {bench_node} to start a radio trial",
    )
    bench.command(bench_node, "doppler", 0)
    _expect(bench, bench_node, "radio", "ok")


def test_reset(bench: Bench) -> None:
    began_s = bench.now_s()
    bench.reset(*bench.usable)
    bench.measure("Reset of every board", bench.now_s() - began_s, "s", high=45)
    for node in bench.usable:
        _expect(bench, node, "mode", "nominal")
        _expect(bench, node, "utc_s", None)
