"""Every `flycube` command in the README and docs is run here, or mapped to what does run it.

All are first parsed as written, and their mission, sweep and settings are checked. A command's
bare name in a sentence is only a mention, and has to answer --help.
"""

import re
import shlex
import socket
import sys
from concurrent.futures import Future
from functools import cache
from pathlib import Path

import click
import pytest
import typer.main
from manual_pages import PAGES, ROOT, commands_in
from manual_stand_ins import MODULES, STAND_INS
from typer.testing import CliRunner

from flycube_payload import own_code
from flycube_tools import commanding, flashing
from flycube_tools.benchmarks import BENCHMARKS
from flycube_tools.cli import app
from flycube_tools.console.remote import OPERATIONS
from flycube_tools.mission_file import load_mission
from flycube_tools.sweeps import running
from flycube_tools.sweeps.cells import cells_of
from flycube_tools.sweeps.comparing import comparison_of
from flycube_tools.sweeps.flying import fly_cell
from flycube_tools.sweeps.sweep_file import load_sweep

PLACEHOLDERS = {
    "contacts MISSION": "contacts autoflsat",
    "run MISSION": "run fast",
    "sweep NAME": "sweep fello-delay",
    "seed=S": "seed=1",
    "--to N": "--to 1",
    "--ticket TICKET": "--ticket 0123456789abcdef",
    " ...": "",
}

BENCHMARK = "The command is itself a benchmark."
#: What needs boards, a server, the network or minutes: a pattern, and the test that runs it.
MAPPED = {
    "bench": BENCHMARK,
    "cmd .*--console": "test_a_queued_command_survives_a_kill_and_runs_in_the_next_pass",
    "cmd (?!--help)": "test_a_flashed_board_takes_commands_over_usb_and_radio",
    "console .*--port": "test_an_unplugged_modem_shows_and_comes_back",
    "console": "test_every_route_is_documented_and_demands_the_token",
    "data download": "test_a_download_is_checked_kept_and_never_overwritten",
    "deploy": "test_a_deployed_mission_finishes_and_is_collected_and_rolled_back",
    "doctor --drive": "test_a_fault_fails_the_command_and_comes_with_its_mend",
    "doctor": "test_an_emulated_board_is_found_and_examined",
    "emulate": "test_a_flashed_board_takes_commands_over_usb_and_radio",
    "frames": "test_a_failure_gives_a_replay_and_frames_that_decode",
    "hil bench": "test_the_suite_passes_in_real_time_on_local_ports_and_deployed_nodes",
    "hil": "test_the_suite_passes_on_the_emulated_bench_and_says_so",
    "payload .*--steered": "test_a_steered_pi_flies_what_the_desk_sends",
    "payload": "test_a_payload_resumes_from_its_store_and_serves_until_stopped",
    "power characterize --bench": "test_a_satellite_behind_its_pi_trains_there",
    "power record": "test_a_stopped_recording_keeps_its_rows",
    "run first.toml": "test_a_mission_completes_between_payload_and_ground_processes",
    "sweep .*--ray": "test_a_ray_cluster_survives_kills_and_agrees_with_local",
    "update .*--to": "test_a_running_payload_takes_a_key_that_is_sent_by_radio",
    "update": "test_an_update_changes_a_setting_and_the_key_and_keeps_the_rest",
}

BRIEF = "algorithm.rounds=1 training.local_steps=1 training.batch_size=2"
FEW_TILES = "data.synthetic_tiles=120"
ONE_RING = "satellites=4 orbits.planes=1"
ONE_CELL = "orbits.planes=1 satellites_per_plane=2"
#: What is run: a pattern, and the settings and options that are added to shrink it.
RUN = {
    ".*--help|missions|keys new|evaluate|predict|data describe": "",
    "passes|eclipses|power (report|budget)": "",
    "contacts": "orbits.hours=1",
    "flash --uf2": "--drive=bootloader",
    "flash": "--drive=.empty",
    "campaign": "--seeds=1 --jobs=1",
    "power characterize --emulated": "--settle=0.2 --duration=1",
    "run (demo|fast)": FEW_TILES,
    "run autoflsat-paper": f"{BRIEF} satellites=6 orbits.hours=2",
    "run autoflsat .*modelled": "orbits.hours=2",
    "run autoflsat": "satellites=10 orbits.planes=1 orbits.hours=1 features.filters=2 "
    "features.texture_mixes=2 features.colour_mixes=2",
    "run examples/flower": "satellites=2 flower.workers=1 flower.config.num-server-rounds=1",
    "run fedrings .*densenet": f"{BRIEF} satellites=2 training.statistics_tiles=2",
    "run fedrings": f"{BRIEF} {ONE_RING}",
    "run fello .*emulated": BRIEF,
    "run fello": f"{BRIEF} satellites=40 orbits.planes=2",
    "run (fedavg-sat|fedbuff-sat)": f"{BRIEF} {FEW_TILES} orbits.hours=12",
    "run (low-power|quafl-demo|sparse-lenet5)": f"{BRIEF} {FEW_TILES} satellites=2",
    "run mine.toml": BRIEF,
    "compare choosing": f"{BRIEF} satellites=10 orbits.planes=1 orbits.hours=6 "
    "model.name=texture-cnn data.tile_px=16",
    "compare mine.toml": BRIEF,
    "sweep fedrings-ablation": f"algorithm.rounds=1 {ONE_RING} satellites_down=None",
    "sweep fedrings-scaling": f"algorithm.rounds=1 {ONE_CELL}",
    "sweep fello": f"{BRIEF} satellites=40 orbits.planes=2 fello.mode=federated",
    "sweep flystack": f"algorithm.rounds=1 {FEW_TILES} {ONE_CELL} variant=FedAvg "
    "training.local_steps=1 orbits.stations=5 orbits.hours=12",
    "sweep study.toml": f"algorithm.rounds=1 {FEW_TILES} seed=0 orbits.planes=2 "
    "satellites_per_plane=2 orbits.stations=5 orbits.hours=12",
}

CLI = typer.main.get_command(app)


class WorkerInThisProcess:
    """Saves each sweep a fresh import of PyTorch. test_sweep_command.py has real workers."""

    def fly(self, cell):
        future = Future()
        future.set_result(fly_cell(cell))
        return future

    def stop(self):
        pass


def split_name(words):
    """The command that the words name, that name, and the other words."""
    command, name = CLI, []
    while isinstance(command, click.Group) and words and words[0] in command.commands:
        command, name, words = command.commands[words[0]], [*name, words[0]], words[1:]
    return command, " ".join(name), words


def documented():
    found = {}
    for page in PAGES:
        for command in commands_in(page.read_text("utf-8")):
            text = command.text
            for placeholder, value in PLACEHOLDERS.items():
                text = text.replace(placeholder, value)
            if command.is_inline and not split_name(shlex.split(text))[2]:
                text += " --help"
            found[text] = command.environment
    return found


def look_up(table, text):
    return next((value for pattern, value in table.items() if re.match(pattern, text)), None)


COMMANDS = documented()
ELSEWHERE = [text for text in COMMANDS if look_up(MAPPED, text) and "--help" not in text]
HERE = [text for text in COMMANDS if text not in ELSEWHERE]


def invoke(words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def check_as_written(words):
    command, name, rest = split_name(words)
    assert not isinstance(command, click.Group), "There is no such command."
    given = command.make_context(name, list(rest)).params
    source, overrides = given.get("source"), given.get("overrides") or ()
    if name == "sweep":
        assert any(cell.mission for cell in cells_of(load_sweep(source, overrides)))
    elif name == "compare":
        cells = cells_of(comparison_of(source, given["algorithms"], overrides))
        assert [cell.conflict for cell in cells if not cell.mission] == []
    elif source:
        load_mission(source, overrides)
        flashing.parse_settings(given.get("board") or ())
    elif name == "update send":
        flashing.parse_settings(overrides)
    elif name == "cmd" and not (given["console"] and given["name"] in OPERATIONS):
        values = given["args"] or ()
        commanding.prepare(given["name"], values, given["at"], given["ticket"], given["yes"], None)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Each stand-in is made once, and linked into the folders that need it."""

    @cache
    def made_by(write, file_name):
        path = tmp_path_factory.mktemp("stand-in") / file_name
        write(path)
        return path

    return made_by


@pytest.fixture
def provide(stock, tmp_path, monkeypatch):
    def link_inputs(words):
        inputs = [w for before, w in zip(["", *words], words, strict=False) if before != "--out"]
        for name, write in STAND_INS.items():
            if any(re.match(rf"(\S+=)?{re.escape(name)}(/|$)", word) for word in inputs):
                Path(name).parent.mkdir(exist_ok=True)
                Path(name).symlink_to(stock(write, Path(name).name))
        if "--keys" in words:
            invoke(["keys", "new", "keys"])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(own_code, "_trusted", {})
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(socket.socket, "connect", lambda _, to: pytest.fail(f"It called {to}."))
    monkeypatch.setattr(running, "ProcessWorker", WorkerInThisProcess)
    Path(".empty").mkdir()
    for module, code in MODULES.items():
        Path(f"{module}.py").write_text(code)
    yield link_inputs
    for module in [name for name in sys.modules if name.split(".")[0] in (*MODULES, "femnist_app")]:
        del sys.modules[module]


@pytest.mark.parametrize("text", HERE, ids=lambda text: text[:90])
def test_the_command_runs(text, provide, monkeypatch):
    shrinking = look_up(RUN, text)
    assert shrinking is not None, "Add this command to RUN or to MAPPED."
    words = shlex.split(text)
    added = [word if word[0] == "-" else f"--set={word}" for word in shrinking.split()]
    provide([*words, *added])
    for variable in COMMANDS[text]:
        monkeypatch.setenv(*variable.split("="))
    if "--help" not in words:
        check_as_written(words)
    output = invoke([*words, *added])
    assert output
    if words[0] in ("sweep", "compare") and "--help" not in words:
        assert re.search(r": \d+ done\n", output), output


@pytest.mark.parametrize("text", ELSEWHERE, ids=lambda text: text[:90])
def test_the_command_is_valid_and_runs_elsewhere(text, provide):
    words = shlex.split(text)
    provide(words)
    check_as_written(words)
    runner = look_up(MAPPED, text)
    if runner == BENCHMARK:
        assert words[1] in BENCHMARKS
    else:
        sources = [path.read_text("utf-8") for path in (ROOT / "tools" / "tests").glob("test_*.py")]
        assert any(f"\ndef {runner}(" in code and f'"{words[0]}"' in code for code in sources)


def test_commands_are_found_however_they_are_set_out():
    page = (
        'Use `flycube run\nfast`.\n\n    A=b flycube missions > x\n\n```sh\nv="--set a=1"\n'
        "flycube run $v \\\n  --json  # why\n```\n"
    )
    assert [(command.text, command.environment) for command in commands_in(page)] == [
        ("run --set a=1 --json", ()),
        ("missions", ("A=b",)),
        ("run fast", ()),
    ]
