"""Whole closed-form missions, through reboots, dead satellites, bad messages and later passes."""

import numpy as np
import pytest
from courier import Flight

from flycube_payload import algorithms
from flycube_payload.closed_form import LinearClassifier
from flycube_payload.closed_form.coding import Coder
from flycube_payload.closed_form.counting import Tally
from flycube_payload.closed_form.features import Features
from flycube_payload.closed_form.statistics import Statistics
from flycube_payload.compute import ChargedComputer
from flycube_payload.data import Dataset, Tiles
from flycube_payload.errors import InputError
from flycube_payload.node import Node
from flycube_payload.plan import Plan
from flycube_payload.store import Store

FEATURES = {"filters": 2, "texture_mixes": 1, "colour_mixes": 4, "layout_grid": 1}
TIMEOUT_S = 30


def noisy_colours(count):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 3
    colours = 100 + 20 * np.eye(3)[labels] + random.normal(0, 8, (count, 3))
    pixels = colours[:, None, None] + random.normal(0, 9, (count, 16, 16, 3))
    return Dataset(("red", "green", "blue"), pixels.astype(np.uint8), labels)


DATASET = noisy_colours(1600)
PIXELS = DATASET.read(np.arange(len(DATASET)))


def plan_with(features=(), algorithm=(), **settings):
    return Plan.model_validate(
        {
            "satellites": 4,
            "data": {"partition": "by-folder"},
            "training": {"learner": "closed-form", "local_steps": 20},
            "algorithm": {"name": "merge", "reply_timeout_s": TIMEOUT_S, **dict(algorithm)},
            "features": FEATURES | {"step_sigmas": 0.01} | dict(features),
        }
        | settings
    )


def share(satellite, start=0, stop=400):
    return np.arange(start, stop) + 400 * (satellite - 1)


class Merging(Flight):
    def __init__(self, plan, shares=share, stores=None, dead=(), odd_plans=()):
        self._shares, self._old_stores = shares, stores
        self._dead, self._odd_plans = dead, dict(odd_plans)
        super().__init__(plan, None)
        self.unreachable = set(dead)

    def node(self, node_id):
        return Node(node_id, "test", self.stores[node_id], ChargedComputer(), self)

    def boot(self, node_id):
        self.stores = self._old_stores or self.stores
        if node_id in self.tasks:
            self.tasks[node_id].cancel()
        if node_id not in self._dead:
            tiles = Tiles(DATASET, self._shares(node_id)) if node_id else None
            plan = self._odd_plans.get(node_id, self.plan)
            flying = algorithms.fly(self.node(node_id), plan, DATASET.task, tiles)
            self.tasks[node_id] = self.loop.spawn(flying)

    def model(self):
        """The weights that every live node holds, bit for bit."""
        first, *others = self.finish().values()
        assert all(bits(other) == bits(first) for other in others)
        return first

    def counted(self, node_id):
        features = Features(self.plan, DATASET.task)
        return Tally(self.node(node_id), self.plan, DATASET.task, features).statistics.tiles


def bits(weights):
    return {name: tensor.tobytes() for name, tensor in weights.items()}


def logits_of(weights):
    return LinearClassifier(plan_with(), DATASET.task, weights).logits(PIXELS)


def assert_trained_on(weights, *shares):
    """Compare with discriminant analysis of these tiles in one place, written out afresh."""
    indices = np.concatenate(shares)
    features = Features(plan_with(), DATASET.task)(PIXELS).astype(float)
    inputs, labels = features[indices], DATASET.labels[indices]
    means = np.array([inputs[labels == label].mean(0) for label in range(3)])
    covariance = np.cov((inputs - means[labels]).T, ddof=0) + 1e-5 * np.diag(inputs.var(0) + 1e-4)
    offsets = features[:, None] - means
    distances = np.einsum("tci,ij,tcj->tc", offsets, np.linalg.inv(covariance), offsets)
    error = logits_of(weights) - (np.log(np.bincount(labels)) - distances / 2)
    # The broadcast rounds each logit by about 0.05; leaving out one share moves it by over 0.1.
    assert np.sqrt(error.var(1).mean()) < 0.06


@pytest.mark.parametrize("settings", [{}, {"ground_station": True}, {"satellites": 1}])
def test_the_merge_equals_training_in_one_place(settings):
    plan = plan_with(**settings)
    flight = Merging(plan)
    assert_trained_on(flight.model(), *map(share, plan.satellite_ids))
    assert [entry[0] for entry in flight.rounds] == list(plan.satellite_ids)
    assert flight.rounds[-1][0] == algorithms.planned_rounds(plan)
    assert len(flight.carried) == (len(plan.node_ids) if plan.satellites > 1 else 0)
    assert flight.notes == []


def test_a_satellite_counts_more_tiles_the_longer_it_waits():
    flight = Merging(plan_with({"max_tiles": 100, "extra_tiles_per_hop": 130}))
    flight.model()
    assert [flight.counted(n) for n in (4, 3, 2, 1)] == [100, 230, 360, 400]


def test_reboots_at_any_time_leave_the_same_bits():
    plan = plan_with(ground_station=True)
    expected = bits(Merging(plan).model())
    for number in range(8):
        flight, random = Merging(plan), np.random.default_rng(number)
        for _ in range(25):
            flight.loop.run_for(random.exponential(0.2))
            flight.boot(int(random.integers(5)))
        assert bits(flight.model()) == expected


@pytest.mark.parametrize("dead", [{4}, {3}, {2, 3}, {2, 4}, {2, 3, 4}])
def test_dead_satellites_are_stepped_over(dead):
    flight = Merging(plan_with(), dead=dead)
    assert_trained_on(flight.model(), *(share(n) for n in {1, 2, 3, 4} - dead))
    assert f"The result lacks the tiles of satellites {sorted(dead)}." in flight.notes


def test_reboots_do_not_restart_the_wait_for_dead_satellites():
    flight = Merging(plan_with(), dead={2, 3})
    for _ in range(14):
        flight.loop.run_for(0.6 * TIMEOUT_S)
        flight.boot(1)
    flight.loop.run_for(1)
    assert flight.tasks[1].done()
    assert_trained_on(flight.model(), share(1), share(4))


def test_an_absurd_total_is_refused():
    features = Features(plan_with(), DATASET.task)
    absurd = Statistics.empty(3, features.width, 2).with_tiles(
        np.random.default_rng(0).normal(0, 1e15, (len(PIXELS), features.width)), DATASET.labels
    )
    flight = Merging(plan_with())
    data = Coder(features.fingerprint, 3, features.width).encode(absurd, 1)
    flight.stores[1].accept(2, "test/merge/1/total", data)
    assert_trained_on(flight.model(), share(1), share(3), share(4))
    assert any("absurdly large" in note for note in flight.notes)


def test_a_later_pass_that_loses_a_class_keeps_the_earlier_result():
    first = Merging(plan_with(satellites=2), lambda n: np.flatnonzero(DATASET.labels == n))
    earlier = bits(first.model())
    stores = first.stores | {2: Store()}  # A new card, and tiles of another class.
    plan = plan_with({"pass_number": 2}, satellites=2)
    second = Merging(plan, lambda n: np.flatnonzero(DATASET.labels == n % 2), stores)
    assert bits(second.model()) == earlier
    assert any("lacks classes [2]" in note for note in second.notes)


def test_a_bad_result_stops_its_receiver():
    flight = Merging(plan_with())
    flight.stores[2].accept(1, "test/merge/1/result", b"rubbish")
    with pytest.raises(InputError, match="Node 2 refused 'merge/1/result'"):
        flight.finish()


def test_a_later_pass_that_loses_a_satellite_keeps_the_earlier_result():
    first = Merging(plan_with(), lambda n: share(n, 0, 150))
    earlier = bits(first.model())
    second = Merging(plan_with({"pass_number": 2}), share, first.stores, dead={3})
    assert bits(second.model()) == earlier
    assert any("lacks satellites [3], so the earlier result is kept" in n for n in second.notes)
    third = Merging(plan_with({"pass_number": 3}), share, first.stores)
    assert_trained_on(third.model(), *map(share, (1, 2, 3, 4)))


def test_a_total_that_dies_with_its_holder_is_fetched_again():
    shares = {1: share(1), 2: share(2), 3: np.arange(1600), 4: share(4)}
    flight = Merging(plan_with(), shares.get)
    flight.loop.run_for(2.5)  # Satellite 3 is still counting.
    assert flight.node(3).peek("merge/1/total")
    flight.unreachable.add(3)
    assert_trained_on(flight.model(), share(1), share(2), share(4))


def test_a_satellite_that_returns_late_takes_the_result():
    flight = Merging(plan_with())
    flight.unreachable.add(3)
    flight.loop.run_for(10 * TIMEOUT_S)
    flight.unreachable.clear()
    assert_trained_on(flight.model(), share(1), share(2), share(4))


def test_a_bad_total_is_refused_and_noted():
    flight = Merging(plan_with())
    flight.stores[2].accept(3, "test/merge/1/total", b"\xc1")
    assert_trained_on(flight.model(), share(1), share(2), share(4))
    assert "Refused 'merge/1/total' from node 3: it is not msgpack." in flight.notes


def test_a_node_with_other_features_is_refused_and_told_so():
    flight = Merging(plan_with(), odd_plans={3: plan_with(seed=1)})
    with pytest.raises(InputError, match="Node 3 and the server have different features"):
        flight.finish()
    assert any("from node 3: it is for other features" in note for note in flight.notes)
    assert flight.rounds[-1][1:-1] == (1, 2, 4)


def test_a_later_pass_equals_training_on_everything_at_once():
    first = Merging(plan_with(), lambda n: share(n, 0, 150))
    assert_trained_on(first.model(), *(share(n, 0, 150) for n in (1, 2, 3, 4)))
    # Satellite 1 has nothing new, 2 has deleted its old tiles, and 3 holds some twice.
    grown = {1: share(1, 0, 150), 2: share(2, 150), 3: np.tile(share(3), 2), 4: share(4)}
    second = Merging(plan_with({"pass_number": 2}), grown.get, first.stores)
    assert_trained_on(second.model(), share(1, 0, 150), share(2), share(3), share(4))
    assert [second.counted(n) for n in (1, 2, 3, 4)] == [150, 400, 400, 400]
    with pytest.raises(InputError, match="has made pass 2"):
        Merging(plan_with(), share, first.stores).finish()


@pytest.mark.parametrize("settings", [{"data": {}}, {"algorithm": {"name": "quafl"}}])
def test_a_later_pass_that_could_count_twice_is_refused(settings):
    with pytest.raises(InputError, match="pass_number needs"):
        Merging(plan_with({"pass_number": 2}, **settings)).finish()


@pytest.mark.parametrize(("name", "codec"), [("quafl", "lattice"), ("fedavg", "fp32")])
def test_gradient_rounds_start_from_the_solution_and_lower_its_loss(name, codec):
    def loss(weights):
        logits = logits_of(weights).astype(float)
        own = logits[np.arange(len(logits)), DATASET.labels]
        return np.mean(np.logaddexp.reduce(logits, axis=1) - own)

    # So much shrinkage leaves the solution far too timid.
    timid = {"shrinkage": 1}
    plan = plan_with(
        timid, {"name": name, "rounds": 12}, codec={"name": codec}, ground_station=True
    )
    flight = Merging(plan)
    flight.loop.run_for(6)
    flight.boot(2)
    final, start = flight.model(), flight.rounds[0][-1]
    assert bits(start) == bits(Merging(plan_with(timid, ground_station=True)).model())
    best = loss(Merging(plan_with()).model())
    assert loss(final) - best < 0.7 * (loss(start) - best)
