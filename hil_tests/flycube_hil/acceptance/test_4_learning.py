"""A tiny closed-form mission over the radios. The satellites' part runs on this computer."""

import asyncio
from collections.abc import Callable, Sequence
from uuid import uuid4

import numpy as np
import pytest

from flycube_hil.harness.bench import Bench
from flycube_payload import algorithms
from flycube_payload.closed_form import LinearClassifier
from flycube_payload.compute import ChargedComputer
from flycube_payload.data import Dataset, Tiles
from flycube_payload.node import Node, Observer, Weights
from flycube_payload.plan import Plan

_TILES_EACH = 20
_CLASSES = 5


class _Contributors(Observer):
    def __init__(self) -> None:
        self.ids: set[int] = set()

    def round_closed(
        self, node_id: int, number: int, weights: Callable[[], Weights], contributors: Sequence[int]
    ) -> None:
        self.ids.update(contributors)


def _colours() -> Dataset:
    """Tiles of one colour for each class, class after class."""
    random = np.random.default_rng(0)
    labels = np.arange(_CLASSES * _TILES_EACH) // _TILES_EACH
    colours = np.array([(60, 0, 0), (0, 60, 0), (0, 0, 60), (60, 60, 0), (0, 60, 60)])[labels]
    pixels = 90 + colours[:, None, None] + random.normal(0, 9, (len(labels), 16, 16, 3))
    return Dataset(("red", "green", "blue", "yellow", "cyan"), pixels.astype(np.uint8), labels)


@pytest.mark.parametrize(
    ("satellites", "ground"), [(5, False), (4, True)], ids=["five_alone", "four_and_ground"]
)
def test_learning_round(bench: Bench, satellites: int, ground: bool) -> None:
    plan = Plan.model_validate(
        {
            "satellites": satellites,
            "ground_station": ground,
            "data": {"partition": "by-folder"},
            "training": {"learner": "closed-form"},
            "algorithm": {"name": "merge", "reply_timeout_s": 120},
            "features": {"filters": 0, "colour_mixes": 6, "layout_grid": 1, "step_sigmas": 0.1},
        }
    )
    bench.need(*plan.node_ids)
    bench.need_radio()
    dataset, mission_id, seen = _colours(), uuid4().hex[:8], _Contributors()
    stores = {node: bench.store(node) for node in plan.node_ids}

    async def fly(node_id: int) -> Weights:
        # Each satellite holds one class, so only a merged model can tell them apart.
        share = np.arange(_TILES_EACH) + (node_id - 1) * _TILES_EACH
        node = Node(node_id, mission_id, stores[node_id], ChargedComputer(), seen)
        tiles = Tiles(dataset, share) if node_id else None
        return await algorithms.fly(node, plan, dataset.task, tiles)

    async def mission(timeout_s: float) -> list[Weights]:
        tasks = {node: asyncio.create_task(fly(node)) for node in plan.node_ids}
        await asyncio.wait(tasks.values(), timeout=timeout_s)
        late = [node for node, task in tasks.items() if task.cancel()]
        models = [task.result() for node, task in tasks.items() if node not in late]
        assert not late, f"Nodes {late} did not finish the round in {timeout_s:.0f} s."
        return models

    began_s = bench.now_s()
    models = bench.run(mission(120 + 200 * bench.frame_s(1)))
    name = f"Round of {satellites} satellites{' and the ground' * ground}"
    bench.measure(f"{name}: time", bench.now_s() - began_s, "s")
    absent = sorted(set(plan.satellite_ids) - seen.ids)
    assert not absent, f"Nodes {absent} did not contribute."
    for node, model in zip(plan.node_ids, models, strict=True):
        is_same = all(np.array_equal(model[key], models[0][key]) for key in models[0])
        assert is_same, f"Node {node} ended with another model than node {plan.server_id}."
    learned = np.arange(satellites * _TILES_EACH)
    logits = LinearClassifier(plan, dataset.task, models[0]).logits(dataset.read(learned))
    accuracy_pct = 100 * float(np.mean(logits.argmax(axis=1) == dataset.labels[learned]))
    bench.measure(f"{name}: accuracy on its own tiles", accuracy_pct, "%", low=95)
