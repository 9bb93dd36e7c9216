import json
import signal
import subprocess
import sys


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "flycube_tools", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pydantic", "plotly", "asyncio"}


def test_cmd_loads_no_heavy_library():
    script = (
        "import sys, flycube_tools.console.remote, flycube_tools.commanding; print(*sys.modules)"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "http.client" in imported
    assert not imported & {"torch", "numpy", "pydantic", "httpx"}


def test_missions_lists_the_bundled_ones(flycube):
    names = [entry["name"] for entry in json.loads(flycube.succeeds("missions", "--json"))]
    assert {"demo", "table3-lenet5"} <= set(names)


def test_mistakes_end_with_one_message_and_leave_nothing(flycube, tmp_path):
    (tmp_path / "file").touch()
    assert "link.loss = 7" in flycube.fails("run", "demo", "--set", "link.loss=7", "--json")
    assert "absent" in flycube.fails("run", "demo", "--data", "absent", "--out", "new")
    assert "file/run" in flycube.fails("run", "demo", "--out", "file/run")
    assert "no model.safetensors" in flycube.fails("evaluate", ".", "--data", ".")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_used_folder_is_refused_before_anything_flies(flycube, tmp_path):
    (tmp_path / "summary.json").write_text("earlier")
    assert flycube.fails("run", "demo", "--out", ".").startswith("Error: . is not empty")


def test_ctrl_c_stops_a_run_cleanly(flycube, tmp_path):
    run = flycube.start("run", "quafl-demo", "--out", "run", "--set", "training.local_steps=1")
    assert any(line.startswith("round 1/") for line in run.stderr)
    run.send_signal(signal.SIGINT)
    output, errors = run.communicate(timeout=60)
    assert (run.returncode, output) == (130, "")
    assert "Traceback" not in errors
    assert not (tmp_path / "run").exists()
    kept = tmp_path / "runs" / "quafl-demo-stopped"
    summary = json.loads((kept / "summary.json").read_text())
    assert not summary["finished"] and summary["history"][0]["round"] == 1
    assert (kept / "model.safetensors").is_file()
