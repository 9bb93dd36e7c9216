"""Timing-only runs against real ones, and runs that stop at a limit."""

import json
import pickle
import subprocess
import sys

import pytest

from flycube_payload.errors import InputError
from flycube_tools.benchmarks import run_benchmark, scale
from flycube_tools.mission_file import load_mission
from flycube_tools.run_folder import claim, model_path
from flycube_tools.runner import run_mission, write_run
from flycube_tools.timing_only import footprint_of

SMALL = ["training.local_steps=2", "data.synthetic_tiles=200", "data.tile_px=28", "score_every=1"]
BENCH = ["fidelity=modelled", "satellites=3", "algorithm.rounds=2"]
PAPER = ["orbits.profile=paper", "orbits.hours=12", "algorithm.rounds=3", "codec.name=fp32"]
INTRA_SL = ["ground.selection=intra-sl", "orbits.links=in-plane"]
IN_RINGS = ["algorithm.name=autoflsat", "orbits.links=all", "ground_station=false", "ground={}"]
FEDBUFF = "fedbuff-sat"
EXACT = {
    "fedavg-sat": ("fedavg-sat", *PAPER, *INTRA_SL),
    "fedprox-sat": ("fedprox-sat", *PAPER, "reboots=[[0, 3000], [1, 3000]]"),
    "fedbuff-sat over LoRa": (FEDBUFF, "orbits.hours=12", "algorithm.rounds=2"),
    "fedsat": ("fedsat", *PAPER),
    "autoflsat": ("fedavg-sat", *PAPER, *IN_RINGS),
    "quafl": ("table3-lenet5", *BENCH, "reboots=[[1, 20]]"),
    "fedavg": ("table3-lenet5", *BENCH, "algorithm.name=fedavg"),
    "alone": ("table3-lenet5", *BENCH, "algorithm.name=alone", "codec.name=fp32"),
    "BatchNorm": ("fedavg-sat", *PAPER, "model.name=pi-cnn", "algorithm.reply_timeout_s=40000"),
}


def fly(name, *changes):
    return run_mission(load_mission(name, [*SMALL, *changes]), quiet=True)


def costs(result):
    logbook = result.logbook
    return [*logbook.closings_s, result.mission_time_s, logbook.bytes_on_air, result.energy_wh]


@pytest.mark.parametrize("case", EXACT)
def test_a_timing_only_run_costs_exactly_what_the_real_one_does(case):
    real, timed = fly(*EXACT[case]), fly(*EXACT[case], "timing_only=true")
    assert real.accuracy is not None
    assert costs(timed) == costs(real)
    assert timed.logbook.computing == real.logbook.computing


def test_sparse_lengths_are_an_estimate_and_are_called_one():
    case = (FEDBUFF, "orbits.hours=12", "algorithm.rounds=4", "codec.name=sparse")
    real, timed = fly(*case), fly(*case, "timing_only=true")
    assert timed.logbook.closings_s == pytest.approx(real.logbook.closings_s, rel=0.01)
    assert timed.logbook.bytes_on_air == pytest.approx(real.logbook.bytes_on_air, rel=0.25)
    assert any("an estimate" in line for line in timed.assumptions)


def test_a_timing_only_run_leaves_no_accuracy_and_no_model(tmp_path):
    result = fly(FEDBUFF, *PAPER, "timing_only=true")
    (tmp_path / "model.safetensors").write_text("of the run that is overwritten")
    with claim(tmp_path, "run", overwrite=True) as (_, draft):
        write_run(result, draft)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [row["accuracy"] for row in (summary, *summary["history"])] == [None] * 4
    assert (summary["rounds"], summary["finished"]) == (3, True)
    assert "accuracy" not in result.headline()
    assert ">Accuracy" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="timing-only"):
        model_path(tmp_path)


def test_a_shared_footprint_spares_a_process_pytorch():
    mission = load_mission(FEDBUFF, [*SMALL, *PAPER, "timing_only=true"])
    program = (
        "import pickle, sys; from flycube_tools.runner import run_mission;"
        "mission, footprint = pickle.load(sys.stdin.buffer);"
        "print(run_mission(mission, None, True, footprint).finished, 'torch' in sys.modules)"
    )
    given = pickle.dumps((mission, footprint_of(mission)))
    printed = subprocess.check_output([sys.executable, "-c", program], input=given)
    assert printed.split() == [b"True", b"False"]


def test_what_cannot_be_timed_is_refused_by_name():
    with pytest.raises(InputError, match=r'cannot time training\.learner = "closed-form"'):
        load_mission("fast", ["timing_only=true"])


def test_a_run_stopped_by_the_clock_keeps_the_last_closed_rounds_model():
    whole = fly(FEDBUFF, *PAPER)
    limit = f"time_limit_s={sum(whole.logbook.closings_s[1:]) / 2}"
    with pytest.raises(InputError, match="time_limit_s"):
        fly(FEDBUFF, *PAPER, limit, "timing_only=true")
    stopped = fly(FEDBUFF, *PAPER, limit, "stop_at_limit=true")
    assert (stopped.summary()["rounds"], stopped.finished) == (2, False)
    assert stopped.mission_time_s == pytest.approx(stopped.mission.time_limit_s)
    assert stopped.accuracy == whole.logbook.rounds[1].accuracy


def test_a_run_stopped_before_any_round_has_no_model(tmp_path):
    write_run(result := fly(FEDBUFF, *PAPER, "time_limit_s=5", "stop_at_limit=true"), tmp_path)
    assert result.accuracy is None
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["fedavg-sat", FEDBUFF, "quafl-orbit"])
def test_the_end_of_the_contact_plan_is_a_result_only_if_asked(name):
    case = (name, *PAPER, "algorithm.rounds=500", "timing_only=true")
    with pytest.raises(InputError, match="The contact plan end"):
        fly(*case)
    summary = fly(*case, "stop_at_limit=true").summary()
    assert 0 < summary["rounds"] < 500
    assert not summary["finished"]


def test_the_scale_benchmark_compares_ten_times_the_satellites(monkeypatch):
    monkeypatch.setattr(scale, "SATELLITES", 100)
    monkeypatch.setattr(scale, "HOURS", 5)
    metrics = run_benchmark("scale", 0)["metrics"]
    assert metrics.keys() >= {"time_s", "peak_mib"}
    assert 7 < metrics["updates"]["ours"] / metrics["updates"]["peer"] < 13
