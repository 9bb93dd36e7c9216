"""The exchange of BatchNorm statistics and other buffers that ends a mission."""

import asyncio
import zlib

import msgpack
import numpy as np
import pytest
import torch
from courier import Flight

from flycube_payload.compute import Work
from flycube_payload.data import Dataset, Tiles
from flycube_payload.learners import make_learner, recalibrated
from flycube_payload.models import buffer_format
from flycube_payload.models.network import Network
from flycube_payload.plan import Plan

#: Each satellite's values differ in number, mean and spread.
VALUES = {n: np.random.default_rng(n).normal(10 * n, n, (20 * n, 5)) for n in (1, 2, 3)}
COUNT = 2**62 + 1  # No float holds it.


def buffers_of(values, count):
    return {
        "norm.running_mean": values.mean(0).astype(np.float32),
        "norm.running_var": values.var(0).astype(np.float32),
        "count": np.array(count, np.int64),
        "mask": np.array([True, False]),
    }


class Idle:
    """Its vector stays zero, and its statistics are those of VALUES."""

    size, tensor_sizes = 8, (8,)

    def __init__(self, node_id):
        self._id, self.samples = node_id, len(VALUES.get(node_id, ()))

    def first_model(self):
        return np.zeros(8, np.float32)

    def train(self, model, steps, progress, random):
        pass

    def training_work(self, steps):
        return Work(1e9)

    def weights(self, model):
        return {"w": model, **self.buffers()}

    def buffers(self):
        return buffers_of(np.zeros((1, 5)), 0)

    def measure_buffers(self, model, agreed, random):
        return buffers_of(VALUES[self._id], COUNT + 7 * self._id)

    def measuring_work(self):
        return Work(10e9 * self._id)


def plan(ground_station=False, name="quafl", **settings):
    algorithm = {"name": name, "rounds": 3, "reply_timeout_s": 100}
    return Plan(
        satellites=3,
        ground_station=ground_station,
        algorithm=algorithm,
        codec={"name": "fp32"},
        **settings,
    )


def the_same(results):
    assert len({b"".join(t.tobytes() for t in w.values()) for w in results.values()}) == 1
    return next(iter(results.values()))


def assert_pooled(weights, satellites):
    union = np.concatenate([VALUES[n] for n in satellites])
    np.testing.assert_allclose(weights["norm.running_mean"], union.mean(0), rtol=1e-3)
    np.testing.assert_allclose(weights["norm.running_var"], union.var(0), rtol=3e-3)


@pytest.mark.parametrize("ground_station", [False, True])
def test_all_nodes_end_with_the_statistics_of_all_tiles(ground_station):
    weights = the_same(Flight(plan(ground_station), Idle).finish())
    assert_pooled(weights, (1, 2, 3))
    assert (weights["count"].dtype, weights["count"].shape) == (np.int64, ())
    assert int(weights["count"]) == COUNT + 16  # (20 * 7 + 40 * 14 + 60 * 21) / 120 = 16.3
    assert weights["mask"].tolist() == [True, False]


@pytest.mark.parametrize("ground_station", [False, True])
def test_training_alone_measures_only_the_training_satellite(ground_station):
    flight = Flight(plan(ground_station, "alone"), Idle)
    assert_pooled(the_same(flight.finish()), (1,))
    assert {sender for sender, _, _ in flight.carried} <= {0, 1}


@pytest.mark.parametrize("node_id", [1, 2])
def test_reboots_change_nothing_and_send_nothing_twice(node_id):
    settings = plan(training={"statistics_exchanges": 2})
    calm = Flight(settings, Idle)
    expected = the_same(calm.finish())
    for time_s in range(5, 65, 7):
        flight = Flight(settings, Idle)
        flight.loop.run(asyncio.sleep(time_s))
        flight.boot(node_id)
        the_same({**flight.finish(), "calm": expected})
        assert sorted(flight.carried) == sorted(calm.carried)


def test_a_dead_satellite_is_waited_for_once():
    flight = Flight(plan(training={"statistics_exchanges": 2}), Idle)
    flight.unreachable.add(3)
    assert_pooled(the_same(flight.finish()), (1, 2))
    assert sum("Satellite 3 did not report its buffers" in note for note in flight.notes) == 1


def test_reboots_do_not_restart_the_wait_for_a_dead_satellite():
    flight = Flight(plan(name="fedavg"), Idle)
    flight.loop.run_for(15)  # The rounds are over, and satellite 3 is still measuring.
    flight.unreachable.add(3)
    for _ in range(10):
        flight.loop.run_for(60)
        flight.boot(1)
    flight.loop.run_for(1)
    assert flight.tasks[1].done()
    assert_pooled(the_same(flight.finish()), (1, 2))


GOOD = {
    "format": 1,
    "model": zlib.crc32(bytes(32)),
    "tiles": 60,
    "buffers": buffer_format.pack(buffers_of(VALUES[3], 0)),
}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format 2"),
        ({"model": 1}, "another model"),
        ({"tiles": 0}, "fields"),
        ({"buffers": buffer_format.pack(buffers_of(np.full((1, 5), 1e30), 0))}, "absurdly large"),
        ({"buffers": GOOD["buffers"][:-1]}, "too short"),
        ({"buffers": GOOD["buffers"] + b"\0"}, "too long"),
        ({"buffers": b"\0\x00\x7e" + GOOD["buffers"][3:]}, "running_mean is not finite"),
        ({"buffers": b"\x7f" + GOOD["buffers"][1:]}, "running_mean is not finite"),
    ],
)
def test_a_bad_report_is_refused(change, cause):
    flight = Flight(plan(), Idle)
    flight.stores[1].accept(3, "test/buffers/report/0", msgpack.packb(GOOD | change))
    assert_pooled(the_same(flight.finish()), (1, 2))
    (note,) = flight.notes
    assert "from node 3" in note
    assert cause in note


def test_a_bad_result_leaves_a_satellite_its_own_statistics():
    flight = Flight(plan(), Idle)
    flight.stores[2].accept(1, "test/buffers/merged/0", b"\xc1")
    assert_pooled(flight.finish()[2], (2,))
    assert any("not msgpack" in note for note in flight.notes)


def test_statistics_of_any_size_keep_three_digits():
    for scale in (1e-12, 1e12):
        buffers = buffers_of(VALUES[1] * scale, 0)
        for name, tensor in buffer_format.unpack(buffer_format.pack(buffers), buffers).items():
            np.testing.assert_allclose(tensor, buffers[name], rtol=1e-3)


@pytest.fixture(scope="module")
def skewed():
    labels = np.arange(96) // 32
    noise = np.random.default_rng(0).integers(60, size=(96, 16, 16, 3))
    dataset = Dataset(
        ("a", "b", "c"), (noise + 90 * labels[:, None, None, None]).astype("u1"), labels
    )
    return dataset, {n + 1: Tiles(dataset, np.flatnonzero(labels == n)) for n in range(3)}


def fly_network(skewed, name, **training):
    dataset, shares = skewed
    settings = plan(True, model={"name": name}, training={"local_steps": 1, **training})
    flight = Flight(settings, lambda n: make_learner(settings, dataset.task, shares.get(n)))
    return settings, flight, the_same(flight.finish())


def central_variances(settings, dataset, weights):
    """What PyTorch itself records from one batch of all tiles, less Bessel's correction."""
    network = Network(settings, dataset.task)
    network.bind(weights)
    norms = [network.module.features[index] for index in (1, 4, 7, 10)]
    for layer in norms:
        layer.momentum = 1.0
    with torch.no_grad():
        network.scores(dataset.read(np.arange(96)))
    counts = (96 * side**2 for side in (8, 4, 2, 1))
    return [layer.running_var.numpy() * (n - 1) / n for layer, n in zip(norms, counts, strict=True)]


@pytest.mark.parametrize("exchanges", [1, 4])
def test_each_exchange_makes_one_more_layer_exact(skewed, exchanges):
    settings, flight, weights = fly_network(skewed, "pi-cnn", statistics_exchanges=exchanges)
    exact = [
        np.allclose(weights[f"features.{1 + 3 * depth}.running_var"], variance, rtol=0.01)
        for depth, variance in enumerate(central_variances(settings, skewed[0], weights))
    ]
    assert exact == [depth < exchanges for depth in range(4)]
    assert "statistics" in flight.activities


def test_a_model_without_buffers_sends_none(skewed):
    _, flight, _ = fly_network(skewed, "lenet5")
    assert not [name for _, name, _ in flight.carried if "buffers" in name]


def test_an_observer_recalibrates_only_its_copy(skewed):
    dataset, settings = skewed[0], plan(model={"name": "pi-cnn"})
    station = make_learner(settings, dataset.task, None)
    unset = station.weights(station.first_model())
    weights = recalibrated(settings, dataset.task, unset, Tiles(dataset, np.arange(96)))
    expected = central_variances(settings, dataset, unset)
    np.testing.assert_allclose(weights["features.1.running_var"], expected[0], rtol=1e-3)
    assert (unset["features.1.running_var"] == 1).all()
