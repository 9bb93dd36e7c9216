"""Each board by itself: it boots, its sensors read sensibly, and its radio hears and is heard."""

from flycube_hil.harness.bench import Bench

#: USB power or two lithium cells. The battery and the Pi's monitor are optional.
_RANGES = {
    "bus_mv": ("mV", 4400, 8600),
    "bus_ma": ("mA", 5, 1000),
    "battery_mv": ("mV", 5000, 8600),
    "payload_mv": ("mV", 4600, 5400),
    "payload_ma": ("mA", 0, 2500),
}
_PEERS_TRIED = 2


def test_boot(bench: Bench, bench_node: int) -> None:
    values = bench.telemetry(bench_node)
    if values["mode"] != "nominal":
        hint = " Flash bench boards with silence_min=0." if values["mode"] == "boot" else ""
        raise AssertionError(f"Node {bench_node} is in {values['mode']} mode, not nominal.{hint}")
    assert values["radio"] != "failed", f"Node {bench_node}: the radio chip does not answer."
    assert values["host"] == "alive", f"Node {bench_node} does not hear its host."
    assert not values["inhibit_min"], f"Node {bench_node}: the transmitter is inhibited."
    bench.measure(f"Node {bench_node} entries in the fault log", values["faults"])


def test_telemetry_ranges(bench: Bench, bench_node: int) -> None:
    values = bench.telemetry(bench_node)
    assert values["bus_mv"] is not None, f"Node {bench_node} has a dead sensor: the ADM1176."
    for name, (unit, low, high) in _RANGES.items():
        if values[name] is not None:
            bench.measure(f"Node {bench_node} {name}", values[name], unit, low, high)
    # A sensor that was never fitted is not logged, but one that has stopped answering is.
    for index in range(values["faults"]):
        entry = bench.command(bench_node, "fault", index)
        is_dead = entry["detail"] == "INA260" and values["payload_mv"] is None
        assert not is_dead, f"Node {bench_node} has a dead sensor: the INA260."


def test_radio(bench: Bench, bench_node: int) -> None:
    bench.pair()
    before = bench.telemetry(bench_node)
    assert before["radio"] == "ok", f"Node {bench_node}: the radio is {before['radio']}."
    # More than one peer, so that a broken peer is not blamed on this node.
    peers = [node for node in bench.usable if node != bench_node][:_PEERS_TRIED]
    for peer in peers:
        began_s, timeout_s = bench.now_s(), 8 + 20 * bench.frame_s(peer)
        if bench.attempt(bench_node, "ping", via=peer, timeout_s=timeout_s).outcome == "done":
            bench.measure(f"Node {bench_node} ping from {peer}", bench.now_s() - began_s, "s")
            return
    if bench.telemetry(bench_node)["frames_heard"] == before["frames_heard"]:
        raise AssertionError(f"Node {bench_node} has a deaf radio: it heard none of nodes {peers}.")
    raise AssertionError(f"Node {bench_node} hears, but none of nodes {peers} hears its answers.")
