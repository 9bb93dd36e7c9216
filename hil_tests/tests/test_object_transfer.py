"""Objects between hosts, through the real firmware and emulated radios."""

import pytest
from bench_kit import delivery_s, post

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_payload.link.objects import CHUNK_BYTES


def linked(nodes=2, seed=0, **link):
    return Constellation(range(1, nodes + 1), link=LinkSettings(**link), seed=seed)


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES - 26, CHUNK_BYTES - 25, 3000, 40_000])
@pytest.mark.parametrize("loss", [0, 0.3, 0.6])
def test_an_object_arrives_whole(size, loss):
    with linked(loss=loss, seed=size) as bench:
        data = post(bench, 1, [2], size)
        assert delivery_s(bench, 1)
        assert bench.stores[2].incoming_data(1, "object") == data


def test_a_transfer_resumes_across_windows_without_starting_again():
    with linked(windows=[{"start_s": 20, "end_s": 50, "every_s": 300}]) as bench:
        data = post(bench, 1, [2], 150_000)
        # 30 s windows carry under 70 kB each.
        assert 620 < delivery_s(bench, 1) < 1000
        assert bench.stores[2].incoming_data(1, "object") == data
        assert bench.bytes_on_air < 1.5 * len(data)


def test_a_window_can_join_only_some_nodes():
    with linked(3, windows=[{"start_s": 0, "end_s": 1000, "nodes": [1, 2]}]) as bench:
        post(bench, 1, [2, 3], 1000)
        assert delivery_s(bench, 1, timeout_s=60) is None
        assert bench.stores[1].undelivered("object") == [3]


def test_the_rate_cap_holds():
    with linked(rate_cap_bytes_per_s=500) as bench:
        post(bench, 1, [2], 20_000)
        duration_s = delivery_s(bench, 1)
        sent = sum(frame.size for frame in bench.transmissions if frame.sender == 1)
        assert 450 < sent / duration_s < 505


def test_a_name_sent_twice_arrives_once():
    with linked() as bench:
        post(bench, 1, [2], 500)
        delivery_s(bench, 1)
        bench.stores[2].discard(1, "object")
        for size in (500, 600):
            post(bench, 1, [2], size)
            assert delivery_s(bench, 1)
        assert bench.stores[2].incoming() == []


def test_one_seed_gives_one_run_and_another_seed_another():
    def frames(seed):
        with linked(3, seed, loss=0.2) as bench:
            post(bench, 1, [2, 3], 5000)
            post(bench, 2, [1], 5000)
            bench.loop.run_for(70)
            return bench.transmissions

    assert frames(1) == frames(1) != frames(2)


def test_the_firmwares_own_polling_wait_gives_the_same_timing_as_waking_by_event():
    def duration_s(wakes_by_event):
        bench = linked()
        for board in bench.boards.values():
            board.wakes_by_event = wakes_by_event
        with bench:
            post(bench, 1, [2], 20_000)
            return delivery_s(bench, 1)

    assert duration_s(False) == pytest.approx(duration_s(True), rel=0.02)
