"""Objects between two boards: how fast, how closely spaced, and through gaps and resets."""

from random import Random

from flycube_bus import frames
from flycube_hil.harness.bench import Bench
from flycube_payload.link.objects import CHUNK_BYTES

#: Of what back-to-back frames could carry. Opening a transfer and a busy host take the rest.
_LEAST_EFFICIENCY = 0.3
_GAPS_MS = (1, 2, 3, 5, 8, 12, 20, 50, 100)
_LONG_CHUNKS = 24
_CHUNK_KINDS = (frames.CHUNK, frames.CHUNK_POLL)


def _data(chunks: int) -> bytes:
    return Random(chunks).randbytes(chunks * CHUNK_BYTES)


def test_goodput(bench: Bench) -> None:
    ground, node = bench.pair()
    data, began_s = _data(_LONG_CHUNKS), bench.now_s()
    assert bench.send(node, ground, data).wait() == data
    ideal = CHUNK_BYTES / (bench.frame_s(node) + bench.boards[node]["gap_ms"] / 1000)
    goodput = len(data) / (bench.now_s() - began_s)
    name = f"Goodput from node {node} to {ground}"
    bench.measure(name, goodput, "B/s", low=round(_LEAST_EFFICIENCY * ideal))


def test_gap_between_frames(bench: Bench, bench_node: int) -> None:
    """The least gap at which this node hears the whole of a burst."""
    sender = next(node for node in bench.pair() if node != bench_node)
    for gap_ms in _GAPS_MS:
        bench.set_gap(gap_ms, sender)
        bench.command(bench_node, "bench_count")
        earlier = len(bench.frames_sent(sender))
        bench.send(sender, bench_node, _data(6)).wait()
        heard = bench.command(bench_node, "bench_count")
        burst = [frame for frame in bench.frames_sent(sender)[earlier:] if frame[2] == frames.CHUNK]
        if heard["chunks"] == sum(len(frame) == frames.MAX_SIZE for frame in burst):
            break
    else:
        raise AssertionError(f"Node {bench_node} loses frames even {gap_ms} ms apart.")
    # The sender may be slower than its setting, and then this is all that has been shown to work.
    period_name = f"Node {bench_node} closest full frames, start to start"
    bench.measure(period_name, heard["period_ms"], "ms")
    if bench.boards[sender]["rate"] == "sf7/500":
        # From a slower home rate a burst climbs, and its airtime is not known here.
        on_air_ms = heard["period_ms"] - 1000 * bench.frame_s(sender)
        bench.measure(f"Node {bench_node} closest gap on the air", on_air_ms, "ms")
    flashed_ms = bench.boards[sender]["gap_ms"]
    bench.measure(f"Node {bench_node} least gap_ms without loss", gap_ms, "ms", high=flashed_ms)


def test_transfer_across_windows(bench: Bench) -> None:
    ground, node = bench.pair()
    data = _data(_LONG_CHUNKS)
    bench.command(ground, "bench_count")
    transfer = bench.send(node, ground, data)
    heard = 0

    def a_third_is_across() -> bool:
        nonlocal heard
        heard += bench.command(ground, "bench_count")["chunks"]
        return bool(heard >= _LONG_CHUNKS // 3)

    bench.wait_until(a_third_is_across, 60, f"node {ground} to hear chunks from node {node}")
    bench.close_link(ground, node)
    bench.wait(3)
    assert not transfer.delivered, f"Node {ground} heard node {node} outside its window."
    bench.open_link(ground, node)
    assert transfer.wait() == data
    # Starting again would repeat the first chunk, which arrived in the first window.
    chunks = [frame for frame in bench.frames_sent(node) if frame[2] in _CHUNK_KINDS]
    repeated = sum(chunks.count(frame) > 1 for frame in chunks[:heard])
    bench.measure("Chunks of the first window sent again", repeated, high=heard // 2)


def test_reset_recovery(bench: Bench) -> None:
    ground, node = bench.pair()
    data = _data(_LONG_CHUNKS)
    transfer = bench.send(ground, node, data)
    bench.wait_until(lambda: len(bench.frames_sent(ground)) > 6, 60, f"node {node} to answer")
    bench.reset(node)
    assert not transfer.delivered, "The transfer ended before the reset could interrupt it."
    assert transfer.wait() == data
    bench.command(node, "ping", via=ground)
