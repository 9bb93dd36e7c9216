"""A release holds a mission's Flower app."""

import shutil
import tarfile
from pathlib import Path

import pytest

from flycube_hil.bench_file import load_bench
from flycube_tools.deploying.release import Release
from flycube_tools.mission_file import load_mission
from flycube_tools.workload import Workload


@pytest.mark.parametrize("is_learner", [False, True])
def test_a_release_holds_the_app_and_its_data(flycube, tmp_path, is_learner):
    flycube.succeeds("keys", "new", "keys")
    (tmp_path / "bench.toml").write_text('keys = "keys"\nnodes.1.ssh = "never-contacted"\n')
    bench = load_bench(tmp_path / "bench.toml")
    app = shutil.copytree(Path(__file__).with_name("flower_line"), tmp_path / "app")
    (app / ".env").write_text("private")
    (data := tmp_path / "own.bin").write_bytes(b"only the app can read this")
    text = 'algorithm.name = "flower"\ndataset = "own.bin"\nflower.data_key = "size"'
    if is_learner:
        text = 'algorithm.name = "fedavg"\ntraining = { learner = "flower", local_steps = 5 }'
    (source := tmp_path / "mission.toml").write_text(f'flower.app = "app"\n{text}')

    release = Release.prepare(bench, [bench.nodes[1]], str(source), [], None, [])
    assert "dependencies" in " ".join(release.notes()) and release.data_text(1)
    with (tmp_path / "release.tar").open("wb") as file:
        release.pack(bench.nodes[1], file)
    with tarfile.open(tmp_path / "release.tar") as archive:
        archive.extractall(pi := tmp_path / "pi", filter="data")

    assert '"flwr==' in (pi / "release.json").read_text()
    mission = load_mission(str(pi / "mission.toml"))
    assert mission.flower.app.is_relative_to(pi)
    assert {one.name for one in mission.flower.app.iterdir()} == {
        "legacy_line.py",
        "pyproject.toml",
    }
    assert Workload.prepare(mission, on_board=True).mission_id == release.workload.mission_id
    if not is_learner:
        assert mission.dataset.is_relative_to(pi)
        assert mission.dataset.read_bytes() == data.read_bytes()
