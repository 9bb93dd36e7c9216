"""Worker processes change nothing of a Flower mission, and do not outlive it."""

import multiprocessing
import signal
from pathlib import Path

import psutil
import pytest

from flycube_payload.flower.answering import Answering
from flycube_tools.mission_file import load_mission
from flycube_tools.runner import run_mission

APP = Path(__file__).with_name("flower_line")


@pytest.fixture
def mission_file(tmp_path):
    path = tmp_path / "line.toml"
    path.write_text(
        f'satellites = 4\nfidelity = "modelled"\nalgorithm.name = "flower"\nflower.app = "{APP}"\n'
    )
    return path


def test_workers_take_calls_and_change_no_result(mission_file, monkeypatch):
    settings = ["flower.config.num-server-rounds=6", "flower.config.fraction=0.8", "link.loss=0.1"]
    settings += ["flower.use_codec=true", "flower.config.raises=3", "reboots=[[2, 20]]"]
    calls, call = [], Answering.call
    monkeypatch.setattr(Answering, "call", lambda *given: calls.append(1) or call(*given))

    def outcome(cores):
        calls.clear()
        result = run_mission(load_mission(str(mission_file), settings), quiet=True, cores=cores)
        log = result.logbook
        return (result.weights["0"].tobytes(), log.rounds, log.computing, log.notes), len(calls)

    (alone, all_calls), (helped, own_calls) = outcome(1), outcome(2)
    assert helped == alone
    assert own_calls < all_calls / 2
    assert not multiprocessing.active_children()


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="One core gets no workers.")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(flycube, mission_file, ending):
    settings = ["flower.config.num-server-rounds=1000000", "time_limit_s=1e7", "flower.workers=2"]
    process = flycube.start("run", mission_file, *(f"--set={one}" for one in settings))
    command = psutil.Process(process.pid)
    # Two workers, and multiprocessing's resource tracker.
    while len(children := command.children()) < 3:
        assert process.poll() is None
        psutil.wait_procs([command], timeout=0.05)
    process.send_signal(ending)
    process.wait()

    def lives(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(1200):
        psutil.wait_procs(children := list(filter(lives, children)), timeout=0.1)
    assert not children
