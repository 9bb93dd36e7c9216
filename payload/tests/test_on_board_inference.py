"""Labelling new tiles on board, with a classifier that reads a tile's colour."""

import asyncio
import os
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flycube_hil.clock import VirtualLoop
from flycube_payload.compute import ChargedComputer, Work
from flycube_payload.data import Task
from flycube_payload.inference import OnBoardLabeller
from flycube_payload.node import Node, Observer
from flycube_payload.plan import Plan
from flycube_payload.store import Store
from flycube_payload.tile_summary import Doubt, Summary

TASK = Task(("red", "green", "blue"), (2, 2, 3))


class ByColour:
    tile_work = Work(flops=98e6, samples=1)  # 0.1 s on the default profile.

    def logits(self, pixels):
        return pixels.mean(axis=(1, 2)) / 10


class Pair(Observer):
    """A station and one satellite, whose link the test opens and closes."""

    def __init__(self, folder):
        self.folder = folder
        data = {"new_tiles": folder / "sat{id}", "doubtful_tiles": 1, "summary_timeout_s": 100}
        self.plan = Plan(satellites=1, ground_station=True, data=data)
        self.loop = VirtualLoop()
        self.stores = [Store(), Store()]
        self.tasks, self.totals, self.notes = {}, {}, []
        self.busy_s, self.in_contact = 0, True

    def photograph(self, name, colour):
        path = self.folder / "sat1" / name
        path.parent.mkdir(exist_ok=True)
        Image.new("RGB", (3, 3), colour).save(path)
        return path

    def boot(self, *node_ids):
        async def serve(labeller):
            await labeller.report_once()
            await labeller.keep_reporting()

        for node_id in node_ids:
            if node_id in self.tasks:
                self.tasks[node_id].cancel()
            node = Node(node_id, "test", self.stores[node_id], ChargedComputer(), self)
            labeller = OnBoardLabeller(node, self.plan, TASK, {}, self.totals.update)
            self.tasks[node_id] = self.loop.spawn(serve(labeller))

    def wait(self, seconds):
        ground, satellite = self.stores
        for _ in range(seconds):
            self.loop.run(asyncio.sleep(1))
            for item in satellite.outgoing() if self.in_contact else ():
                ground.accept(1, item.name, satellite.outgoing_data(item.id))
                satellite.settle(item.name, [0])

    def computed(self, node_id, activity, start_s, end_s):
        self.busy_s += end_s - start_s

    def noted(self, node_id, text):
        self.notes.append(text)


@pytest.fixture
def pair(tmp_path, mocker):
    mocker.patch("flycube_payload.inference.make_classifier", return_value=ByColour())
    pair = Pair(tmp_path)
    yield pair
    pair.loop.close()


def test_each_tile_is_labelled_and_charged_once_across_reboots(pair):
    for number in range(99):
        pair.photograph(f"{number}.png", "red")
    pair.photograph("haze.png", (0, 0, 10))
    pair.boot(0, 1)
    pair.wait(8)  # One batch is done, and the second is cut short.
    for _ in range(3):
        pair.boot(0, 1)
        pair.wait(70)
    # The softmax of (0, 0, 1) peaks at e / (e + 2) = 0.576.
    assert pair.totals == {1: Summary((99, 0, 1), 0, (Doubt(58, "haze.png", 2),))}
    assert pair.busy_s == pytest.approx(10)
    assert pair.notes == [
        "New tiles on satellite 1: 99 red, 1 blue. Least confident: haze.png (blue, 58%)."
    ]


def test_a_growing_folder_queues_one_summary_while_out_of_contact(pair):
    pair.in_contact = False
    pair.boot(0, 1)
    for number in range(5):
        pair.wait(70)
        pair.photograph(f"{number}.png", "lime")
    assert len(pair.stores[1].outgoing()) == 1
    assert sum("still lacks a summary" in note for note in pair.notes) == 2
    pair.in_contact = True
    pair.wait(130)
    assert pair.totals[1].counts == (0, 5, 0)


def test_a_new_tile_under_an_old_name_is_labelled(pair):
    os.utime(pair.photograph("latest.png", "red"), (1, 1))
    pair.boot(0, 1)
    pair.wait(10)
    pair.photograph("latest.png", "blue")
    pair.wait(70)
    assert pair.totals[1].counts == (1, 0, 1)


def test_a_half_written_tile_is_named_once_and_tried_again_when_whole(pair):
    path = pair.photograph("late.png", "blue")
    path.write_bytes(path.read_bytes()[:40])
    pair.boot(0, 1)
    pair.wait(130)
    assert sum("late.png" in note for note in pair.notes) == 1
    pair.photograph("late.png", "blue")
    pair.wait(70)
    assert (pair.totals[1].counts, pair.totals[1].unreadable) == ((0, 0, 1), 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xc1", "malformed"),
        (msgpack.packb([1, [-1, 0, 0], 0, []]), "malformed"),
        (msgpack.packb([2, "newer"]), "format 2"),
        (Summary((1, 1)).encode(), "other classes"),
        (Summary((1, 1, 1), 0, (Doubt(5, "a", 3),)).encode(), "other classes"),
    ],
)
def test_a_bad_summary_is_refused_and_the_good_one_kept(pair, data, cause):
    pair.stores[0].accept(1, "test/tile-summary/9", data)
    pair.photograph("1.png", "red")
    pair.boot(0, 1)
    pair.wait(3)
    assert cause in pair.notes[0]
    assert pair.totals[1].counts == (1, 0, 0)


@given(st.integers(0, 12), st.binary(min_size=1, max_size=3))
def test_a_damaged_summary_is_refused_or_can_be_shown(offset, noise):
    data = bytearray(Summary((1, 2, 3), 4, (Doubt(5, "a", 2),)).encode())
    data[offset : offset + len(noise)] = noise
    summary = None
    with suppress(ValueError):
        summary = Summary.decode(bytes(data), 3)
    assert summary is None or summary.text(TASK.classes).endswith(".")
