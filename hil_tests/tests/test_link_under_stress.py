"""Rates, priorities, many nodes, slow boards and reboots."""

import pytest
from bench_kit import BY_NAME, command, delivery_s, post

from flycube_bus import frames
from flycube_bus.rates import LADDER, airtime_ms
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings


def linked(satellites=1, seed=0, **link):
    return Constellation(range(1, satellites + 1), [0], LinkSettings(**link), seed)


def rate_of(frame):
    duration_ms = (frame.end_s - frame.start_s) * 1000
    return min(range(len(LADDER)), key=lambda rate: abs(airtime_ms(frame.size, rate) - duration_ms))


def listening_rate(board):
    return LADDER.index(board.radio.waveform[1:3])


@pytest.mark.parametrize("slow_nodes", [(0,), (1,), (0, 1)])
def test_boards_five_times_slower_than_assumed_still_deliver(slow_nodes):
    with linked(loss=0.1) as bench:
        for node in slow_nodes:
            bench.boards[node].processor.slowdown = 5
        data = post(bench, 0, [1], 50_000)
        assert delivery_s(bench, 0, timeout_s=120)
        assert bench.stores[1].incoming_data(0, "object") == data


@pytest.mark.parametrize("loss", [0, 0.1])
def test_a_transfer_follows_the_signal_down_through_every_rate_and_up_again(loss):
    signal = [(0, -114), (900, -136.5), (1100, -136.5), (2000, -114)]
    with linked(rate="sf12/125", signal_dbm=signal, loss=loss) as bench:
        data = post(bench, 0, [1], 1_200_000)
        assert delivery_s(bench, 0, timeout_s=2400)
        assert bench.stores[1].incoming_data(0, "object") == data
        chunks = [frame for frame in bench.transmissions if frame.size == frames.MAX_SIZE]
        for half in (lambda f: f.start_s < 1100, lambda f: f.start_s > 1000):
            assert {rate_of(frame) for frame in filter(half, chunks)} == set(range(len(LADDER)))


def test_no_pass_of_the_loop_waits_for_a_frames_airtime():
    with linked(rate="sf12/125", signal_dbm=[(0, -136)]) as bench:
        post(bench, 0, [1], 1000)
        assert delivery_s(bench, 0) > 4 * 9
        # The longest passes write nvm. A full frame takes 0.1 s at the fastest rate, and here 9 s.
        assert max(board.processor.longest_pass_s for board in bench.boards.values()) < 0.09


@pytest.mark.parametrize("dying", [0, 1])
def test_a_node_goes_home_by_itself_when_its_peer_dies(dying):
    with linked(rate="sf10/125") as bench:
        post(bench, 0, [1], 100_000)
        bench.loop.run_for(10)
        survivor = bench.boards[1 - dying]
        assert listening_rate(survivor) == 0
        bench.boards[dying].power_off()
        bench.loop.run_for(15)
        assert listening_rate(survivor) == LADDER.index((10, 125))


@pytest.mark.parametrize("seed", range(3))
def test_the_home_rate_stays_reachable_during_an_endless_fast_transfer(seed):
    with linked(2, seed, rate="sf10/125") as bench:
        post(bench, 1, [2], 3_000_000)
        bench.loop.run_for(10)
        for target in (1, 2):
            assert command(bench, 0, target, "ping", timeout_s=120).outcome == "done"
        assert bench.stores[1].undelivered("object")


@pytest.mark.parametrize("home", ["sf7/500", "sf9/250"])
@pytest.mark.parametrize(("sender", "limit_s"), [(0, 1.5), (1, 16)])
def test_commands_overtake_bulk_data(home, sender, limit_s):
    """A command takes two exchanges. Each waits for a frame of our own, or a burst of theirs."""
    with linked(rate=home, beacon_s=10) as bench:
        post(bench, sender, [1 - sender], 1_000_000)
        waits_s = []
        for _ in range(15):
            bench.loop.run_for(7.3)
            began_s = bench.loop.now_s
            assert command(bench, 0, 1, "telemetry").outcome == "done"
            waits_s.append(bench.loop.now_s - began_s)
        assert sorted(waits_s)[-3] < limit_s
        assert bench.stores[sender].undelivered("object")


def test_a_small_object_is_not_held_up_by_a_large_one():
    with linked() as bench:
        post(bench, 0, [1], 1_000_000, "large")
        post(bench, 0, [1], 100, "small")
        assert delivery_s(bench, 0, "small") < 60


@pytest.mark.parametrize(("size", "least_share"), [(600, 0.45), (20_000, 0.85)])
def test_twelve_nodes_that_start_together_share_the_channel(size, least_share):
    with linked(12) as bench:
        for node in range(1, 13):
            post(bench, node, [0], size)
        for node in range(1, 13):
            delivery_s(bench, node)
        assert len(bench.stores[0].incoming()) == 12
        assert 12 * size / (bench.loop.now_s - bench.ready_s) > least_share * 2200


def test_nodes_that_cannot_hear_each_other_still_reach_the_one_between():
    windows = [{"start_s": 0, "end_s": 9999, "nodes": [0, node]} for node in (1, 2, 3)]
    with linked(3, windows=windows) as bench:
        for node in (1, 2, 3):
            post(bench, node, [0], 60_000)
        for node in (1, 2, 3):
            delivery_s(bench, node)
        assert len(bench.stores[0].incoming()) == 3
        assert 180_000 / (bench.loop.now_s - bench.ready_s) > 0.6 * 2200


def test_a_broadcast_is_repaired_and_outlives_a_dead_listener():
    with linked(5, loss=0.2) as bench:
        bench.boards[3].power_off()
        data = post(bench, 0, [1, 2, 3, 4], 50_000)
        bench.loop.run_for(70)
        assert bench.stores[0].undelivered("object") == [3]
        # Three copies with their repeats would take 200 kB.
        assert bench.bytes_on_air < 110_000
        bench.boards[3].reset()
        assert delivery_s(bench, 0)
        assert [bench.stores[node].incoming_data(0, "object") for node in (1, 2, 3, 4)] == [
            data
        ] * 4
        assert bench.stores[5].incoming() == bench.stores[5].partials() == []


@pytest.mark.parametrize("node", [0, 1])
@pytest.mark.parametrize("part", ["host", "board"])
def test_a_transfer_resumes_after_a_reboot_of_either_end(node, part):
    with linked() as bench:
        data = post(bench, 0, [1], 150_000)
        bench.loop.run_for(50)
        if part == "board":
            bench.boards[node].reset()
        else:
            bench.loop.call_soon(bench.hosts[node].power_off)
            bench.loop.call_later(5, bench.hosts[node].power_on)
        assert delivery_s(bench, 0)
        assert bench.stores[1].incoming_data(0, "object") == data
        # The tags and heads add 8%, and at most one burst of 15 kB is sent again.
        assert bench.bytes_on_air < 1.2 * len(data)


@pytest.mark.parametrize(
    "pacing", [{"duty_cycle_pct": 5}, {"rate_cap_bytes_per_s": 150}, {"gap_ms": 400}]
)
def test_long_pauses_do_not_stall_a_transfer_that_could_change_rate(pacing):
    with linked(rate="sf7/250", **pacing) as bench:
        post(bench, 0, [1], 10_000)
        assert delivery_s(bench, 0, timeout_s=600)
        assert bench.bytes_on_air < 14_000


def test_a_stream_of_new_objects_does_not_starve_an_old_one():
    with linked() as bench:
        post(bench, 0, [1], 150_000)
        for number in range(150):
            post(bench, 0, [1], 2000, f"new {number}")
            bench.loop.run_for(1)
        assert bench.stores[0].undelivered("object") == []


def test_a_name_that_is_cancelled_and_used_again_is_not_settled_by_the_old_object():
    with linked() as bench:
        post(bench, 0, [1], 20_000)
        bench.loop.run_for(1)
        bench.stores[0].settle("object", [1])
        data = post(bench, 0, [1], 3)
        assert delivery_s(bench, 0)
        assert bench.stores[1].incoming_data(0, "object") == data


def test_chunks_dropped_to_make_room_are_asked_for_again_at_once():
    with linked() as bench:
        post(bench, 0, [1], 100_000)
        bench.loop.run_for(9)
        bench.stores[1].drop_chunks(*bench.stores[1].partials()[0])
        assert delivery_s(bench, 0)
        assert bench.bytes_on_air < 140_000


def replay(bench, frame, pause_s):
    waveform = bench.boards[0].radio.waveform
    bench.air.transmit(0, frame, waveform, airtime_ms(len(frame), 0) / 1000)
    bench.loop.run_for(pause_s)


def test_a_replayed_transfer_stores_nothing_and_draws_few_answers():
    with linked() as bench:
        recorded = []
        bench.air.tap = lambda sent, frame: recorded.append(frame) if sent.sender == 0 else None
        post(bench, 0, [1], 40_000)
        delivery_s(bench, 0)
        bench.air.tap = None
        bench.stores[1].discard(0, "object")
        for frame in recorded:
            replay(bench, frame, 0.15)
        assert bench.stores[1].incoming() == bench.stores[1].partials() == []
        before = len(bench.transmissions)
        for _ in range(1000):
            replay(bench, recorded[0], 0.06)
        assert 50 < len(bench.transmissions) - before - 1000 < 200


@pytest.mark.parametrize(("delay_s", "boots"), [(100, 2), (400, 1)])
def test_a_command_that_was_never_heard_cannot_be_used_much_later(delay_s, boots):
    with linked() as bench:
        jammed = []

        def jam(receiver, frame):
            if frame[2] == frames.COMMAND and frame[-9] == BY_NAME["reset"].opcode:
                return jammed.append(frame)
            return frame

        bench.air.tamper = jam
        assert command(bench, 0, 1, "reset", timeout_s=2).outcome == "unknown"
        bench.air.tamper = None
        bench.loop.run_for(delay_s)
        replay(bench, jammed[0], 10)
        assert bench.boards[1].boots == boots
