"""FELLO's rounds, with learners whose results can be worked out by hand."""

from itertools import pairwise
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flycube_hil.flight import Flight, make_network
from flycube_hil.link_settings import LinkSettings
from flycube_hil.orbit_geometry import geometry_of
from flycube_payload import algorithms
from flycube_payload.algorithms.edge import raw_tiles
from flycube_payload.algorithms.edge.clusters import clusters_of, next_in_line
from flycube_payload.codecs import DecodingFailure, make_codec
from flycube_payload.compute import Work
from flycube_payload.data import Dataset, Tiles
from flycube_payload.errors import InputError
from flycube_payload.node import Observer
from flycube_payload.orbits.optical import OpticalBudget, packet_loss, ratio
from flycube_payload.orbits.snapshots import snapshots_of
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan
from flycube_payload.settings.fello import OpticalSettings

SIZE = 100
SHELL = {"source": "walker", "pattern": "delta", "planes": 36, "phasing": 1, "altitude_km": 570}
SHELL |= {"inclination_deg": 70, "hours": 1, "stations": [[0, 0]], "profile": "optical"}
#: Twelve satellites 3,500 km apart over the equator: a new one is nearest every 8 minutes.
RING = {"source": "walker", "inclination_deg": 0, "hours": 2, "stations": [[0, 0]]}
IN_RING = {"max_distance_km": 4000, "round_period_s": 400}


def plan_of(satellites, rounds, timeout_s=60, **sections):
    algorithm = {"name": "fello", "rounds": rounds, "reply_timeout_s": timeout_s}
    common = {"codec": {"name": "fp32"}, "training": {"local_steps": 2, "checkpoint_steps": 1}}
    return Plan.model_validate(
        {"satellites": satellites, "algorithm": algorithm} | common | sections
    )


def target(node_id):
    return np.random.default_rng(node_id).normal(size=SIZE).astype(np.float32)


class Halver:
    """Satellite k holds k tiles. A step takes 1 s, and goes half of the way to its target."""

    size, tensor_sizes = SIZE, (SIZE,)

    def __init__(self, node_id):
        self.samples = node_id

    def first_model(self):
        return np.zeros(SIZE, np.float32)

    def train(self, model, steps, progress, random):
        model += (target(self.samples) - model) * (1 - 0.5**steps)

    def training_work(self, steps):
        return Work(flops=steps * 1e9)

    def weights(self, model):
        return {"w": model}


class Rounds(Observer):
    def __init__(self):
        self.closed = []

    def round_closed(self, node_id, number, weights, contributors):
        self.closed.append((number, node_id, tuple(contributors)))


def fly(plan, fidelity="modelled", dead=(), reboots=()):
    """The rounds and the bytes sent, once all nodes hold FedAvg of those rounds' contributors."""
    world, rounds = build_world(plan), Rounds()
    lasers = snapshots_of(plan) if plan.orbits.profile == "optical" else None
    link = LinkSettings(rate=world.home_rate) if world else None
    contacts, geometry = (world.contacts, geometry_of(world)) if world else (None, None)
    with make_network(
        fidelity, plan.node_ids, link, 0, contacts, geometry, dead, lasers
    ) as network:
        flight = Flight(
            network,
            lambda node: algorithms.fly_learner(node, plan, Halver(node.id)),
            contacts=contacts,
            relays=not lasers,
            dead=dead,
            reboots=reboots,
            observer=rounds,
        )
        assert flight.run(7000)
        sent = sum(entry.size for entry in network.transmissions)
    expected = np.zeros(SIZE)
    for _, _, clients in rounds.closed:
        if clients:
            goal = np.average([target(k) for k in clients], axis=0, weights=clients)
            expected += 0.75 * (goal - expected)
    assert len({weights["w"].tobytes() for weights in flight.results.values()}) == 1
    np.testing.assert_allclose(flight.results[flight.living[0]]["w"], expected, atol=1e-5)
    return rounds.closed, sent


def planned(plan):
    return [(n, edge, clients) for n, (edge, clients, _) in enumerate(clusters_of(plan), 1)]


def ring_of_lasers(rounds=3, **optical):
    orbits = RING | {"profile": "optical"}
    return plan_of(12, rounds, orbits=orbits, fello=IN_RING, optical={"snr": "published"} | optical)


def test_the_link_budget_gives_the_figures_worked_out_by_hand():
    published = OpticalBudget(OpticalSettings(snr="published"))
    received_w = published.received_w(2600, (0, 0))
    assert received_w == pytest.approx(1.01e-8, rel=0.01)
    assert published.noise_a2(received_w) == pytest.approx(3.45e-14, rel=0.01, abs=0)
    assert published.snr(2600, (0, 0)) == pytest.approx(ratio(54.7), rel=0.02)
    # Half the range gains 6.02 dB, and 3 urad at each end loses 1.23 dB.
    calibrated = OpticalBudget(OpticalSettings()).snr(1300, (3e-6, 3e-6))
    assert calibrated == pytest.approx(ratio(22.5 + 6.02 - 1.23), rel=0.01)
    assert packet_loss(ratio(20), 1500) == pytest.approx(0.0034, abs=0.0002)
    assert packet_loss(ratio(18), 1500) == pytest.approx(0.35, abs=0.01)


def test_a_higher_snr_threshold_or_rarer_reclustering_leaves_fewer_clients():
    def size(**fello):
        clusters = clusters_of(plan_of(720, 12, orbits=SHELL, fello=fello))
        return fmean(len(cluster.clients) for cluster in clusters)

    assert size(cluster_by="snr", min_snr_db=18) > 2 * size(cluster_by="snr", min_snr_db=22)
    assert size() > size(recluster_rounds=2) > size(recluster_rounds=0)
    assert size() > size(recluster_below=0.7) >= size(recluster_rounds=0)


def test_an_emulated_bench_learns_around_satellite_1():
    closed, _ = fly(plan_of(3, 2), "emulated")
    assert closed == [(1, 1, (2, 3)), (2, 1, (2, 3))]


def test_an_emulated_lora_ring_hands_the_model_over():
    plan = plan_of(12, 3, 300, orbits=RING, fello=IN_RING)
    closed, _ = fly(plan, "emulated")
    assert closed == planned(plan)
    assert len({edge for _, edge, _ in closed}) > 1


@pytest.mark.parametrize("after_s", [-1, 0.01, 0.03, 0.05, 0.5, 1.5, 2.05])
def test_reboots_around_a_handover_change_nothing(after_s):
    plan = ring_of_lasers()
    clusters = clusters_of(plan)
    old, new = next((a, b) for a, b in pairwise(clusters) if a.edge != b.edge)
    for victim in old.edge, new.edge:
        closed, _ = fly(plan, reboots=[(victim, new.start_s + after_s)])
        assert closed == planned(plan)


def test_the_edge_stays_while_its_successor_is_dead_and_the_result_goes_round_it():
    plan = plan_of(24, 2, orbits=RING | {"profile": "optical"}, fello=IN_RING)
    first, second = clusters_of(plan)
    assert first.edge != second.edge
    closed, _ = fly(plan, dead=[second.edge])
    assert [edge for _, edge, _ in closed] == [first.edge, first.edge]


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_client_answers_the_latest_call_in_whatever_order_they_came(order):
    plan = plan_of(2, 2)
    model = make_codec(plan, SIZE).publish(np.zeros(SIZE, np.float32))
    with make_network("modelled", plan.node_ids, None, dead=[1]) as network:
        for number in order:
            network.stores[2].accept(1, f"m/call/{number}", model)
        Flight(
            network,
            lambda node: algorithms.fly_learner(node, plan, Halver(node.id)),
            mission_id="m",
            dead=[1],
        ).run(30)
        assert network.stores[2].queued_names("m/") == ["m/reply/2"]


def test_lost_packets_are_paid_for_and_a_faded_client_is_left_out():
    def at(snr_db):
        optical = {"snr": "calibrated", "reference_snr_db": snr_db, "pointing_error_urad": 0}
        return fly(ring_of_lasers(1, **optical))

    (clean_rounds, clean_bytes), (lossy_rounds, lossy_bytes) = at(40), at(20.2)
    assert clean_bytes > (2 * 2 + 11) * 4 * SIZE  # Two clients both ways, and eleven results.
    assert lossy_rounds == clean_rounds
    assert lossy_bytes > clean_bytes
    shaky = plan_of(720, 1, 5, orbits=SHELL, optical={"pointing_error_urad": 5})
    [(_, _, heard)], _ = fly(shaky)
    assert set() < set(heard) < set(clusters_of(shaky)[0].clients)


def test_no_hop_of_the_tree_has_faded():
    snapshots = snapshots_of(plan_of(720, 1, orbits=SHELL, optical={"pointing_error_urad": 5}))
    hops = [(a, b) for a, children in snapshots.tree(7, 0).items() for b in children if a]
    assert min(snapshots.snr(a, b, 0) for a, b in hops) > ratio(18)


def test_the_tree_reaches_each_satellite_once():
    plan, holders, reached = plan_of(720, 1, orbits=SHELL), [7], []
    while holders:
        reached += holders
        holders = next_in_line(plan, 7, 0, holders)
    assert sorted(reached) == list(range(1, 721))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 18), st.binary(max_size=7))
def test_raw_tiles_survive_or_are_refused(kept, tail):
    pixels = np.arange(12, dtype=np.uint8).reshape(3, 2, 2, 1)
    dataset = Dataset(("a", "b"), pixels, np.array([1, 0, 1]))
    data = raw_tiles.pack(Tiles(dataset, np.arange(3)))
    got_pixels, got_labels = raw_tiles.unpack(data, dataset.task).batch(slice(None))
    assert (got_pixels == pixels).all()
    assert got_labels.tolist() == [1, 0, 1]
    try:
        damaged = raw_tiles.unpack(data[:kept] + tail, dataset.task)
    except DecodingFailure:
        return
    assert set(damaged.labels) <= {0, 1}


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"ground_station": True}, "ground_station = false"),
        ({"fello": {"max_distance_km": 9}}, "needs orbits.source"),
        ({"orbits": RING, "fello": {"cluster_by": "snr"}}, "needs orbits.profile"),
        ({"orbits": RING, "optical": {"snr": "published"}}, "optical.snr needs"),
        ({"orbits": RING, "fello": {"round_period_s": 9000}}, "Raise orbits.hours"),
        ({"orbits": RING}, "raise fello.max_distance_km"),
        ({"orbits": SHELL | {"planes": 2}, "algorithm": {"name": "fedavg"}}, "needs algorithm"),
    ],
)
def test_what_cannot_work_is_refused(sections, message):
    with pytest.raises(InputError, match=message):
        clusters_of(plan_of(12, 3, **sections))
