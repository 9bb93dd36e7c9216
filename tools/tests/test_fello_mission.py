"""The bundled FELLO mission, its baselines and its sweeps."""

from statistics import fmean

import pytest

from flycube_payload.algorithms.edge.clusters import clusters_of
from flycube_payload.errors import InputError
from flycube_tools.mission_file import load_mission
from flycube_tools.runner import run_mission
from flycube_tools.sweeps.cells import cells_of
from flycube_tools.sweeps.sweep_file import load_sweep

SMALL = [
    "satellites=24",
    "orbits.planes=1",
    "orbits.phasing=0",
    "orbits.inclination_deg=0",
    "optical.snr=published",
    "fello.round_period_s=400",
    "algorithm.rounds=2",
    "algorithm.reply_timeout_s=60",
    "data.synthetic_tiles=600",
    "training.batch_size=10",
]


@pytest.mark.parametrize(("distance_km", "papers"), [(1500, 5), (2200, 12), (2600, 18), (3000, 24)])
def test_clusters_are_near_the_papers(distance_km, papers):
    clusters = clusters_of(load_mission("fello", [f"fello.max_distance_km={distance_km}"]))
    assert fmean(len(cluster.clients) for cluster in clusters) == pytest.approx(papers, abs=1.5)


def test_the_delays_follow_the_papers_equations():
    federated, centralised, alone = (
        run_mission(load_mission("fello", [*SMALL, f"fello.mode={mode}"]), quiet=True).summary()
        for mode in ("federated", "centralised", "alone")
    )
    assert (federated["mean_cluster_size"], federated["handovers"]) == (2, 1)
    assert (alone["mean_cluster_size"], alone["handovers"]) == (0, 0)
    # Two clients train side by side, and one edge takes both their steps in turn.
    assert federated["delay_training_s"] == pytest.approx(alone["delay_training_s"], rel=0.01)
    assert centralised["delay_training_s"] == pytest.approx(2 * alone["delay_training_s"])
    assert alone["delay_transmission_s"] == pytest.approx(0, abs=1e-9)
    # Light takes 6 ms between neighbours, and crosses at least twice in a round.
    assert 4 * 0.006 < federated["delay_waiting_s"] < 0.1
    tiles_bytes = 2 * 2 * 20 * 32 * 32 * 3  # Rounds, clients, their tiles, and a tile.
    assert centralised["bytes_on_air"] > alone["bytes_on_air"] + tiles_bytes


def test_batchnorm_is_refused_with_lasers():
    with pytest.raises(InputError, match="BatchNorm"):
        run_mission(load_mission("fello", [*SMALL, "model.name=pi-cnn"]), quiet=True)


@pytest.mark.parametrize("study", ["distance", "snr", "reclustering", "pointing", "delay"])
def test_every_cell_of_a_bundled_sweep_makes_sense(study):
    assert not any(cell.conflict for cell in cells_of(load_sweep(f"fello-{study}")))
