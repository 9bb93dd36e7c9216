"""`flycube data`, `flycube predict`, and missions with new tiles."""

import csv
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from flycube_payload.errors import InputError
from flycube_tools.cli import app
from flycube_tools.downloading import PUBLIC_SETS

MISSION = """
satellites = 2
training = { local_steps = 20, batch_size = 8 }
algorithm = { rounds = 2 }
codec = { bits = 8 }
data = { partition = "by-folder", classes = ["Sea", "Sand"], new_tiles = "new/{id}" }
"""


def invoke(*arguments):
    """In this process, so that PyTorch loads once."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def paint(path, colour, side_px=16):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (side_px, side_px), colour).save(path)


@pytest.fixture
def mirror(shared_data, monkeypatch):
    """Serves the real MNIST files. The first part of the path chooses a fault."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, fault, name = self.path.split("/")
            data = (shared_data / "mnist" / name).read_bytes()
            if fault == "missing":
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({"cut": data[:1000], "wrong": data[::-1]}.get(fault, data))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_checked_kept_and_never_overwritten(mirror, shared_data, tmp_path):
    def download(fault):
        arguments = ["--to", tmp_path, "--mirror", f"{mirror}/{fault}", "--json"]
        return json.loads(invoke("data", "download", "mnist", *arguments))["files"]

    files = list(map(Path, download("none")))
    assert sorted(files) == sorted(tmp_path.iterdir()) and len(files) == 4
    assert all(f.read_bytes() == (shared_data / "mnist" / f.name).read_bytes() for f in files)
    assert len(download("missing")) == 4
    files[0].write_text("mine")
    with pytest.raises(InputError, match="not the official file"):
        download("none")
    assert files[0].read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "cause"), [("missing", "404"), ("cut", "after 1,000 of"), ("wrong", "checksum")]
)
def test_a_failed_download_leaves_nothing(mirror, tmp_path, fault, cause):
    with pytest.raises(InputError, match=cause):
        invoke("data", "download", "mnist", "--to", tmp_path, "--mirror", f"{mirror}/{fault}")
    assert list(tmp_path.iterdir()) == []


def test_addresses_and_checksums_are_the_published_ones(shared_data):
    sources = (shared_data / "SOURCES.md").read_text()
    for name, public in PUBLIC_SETS.items():
        for file, md5 in public.md5.items():
            assert public.web_folder in sources and md5 in sources
            assert name == "mnist" or f"{public.web_folder}/{file}, MD5 `{md5}`" in sources


def test_describe_counts_a_real_set(shared_data):
    path = shared_data / "eurosat_ms_sample"
    facts = json.loads(invoke("data", "describe", path, "--json"))
    assert (facts["samples"], facts["shape"], facts["classes"]["Forest"]) == (50, [64, 64, 13], 5)
    assert invoke("data", "describe", path).startswith("50 tiles of 64x64 pixels. Bands: 13.")


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    root = tmp_path_factory.mktemp("flown")
    for satellite in (1, 2):
        for number in range(5):
            paint(root / f"tiles/sat{satellite}/Sea/{number}.png", (0, 20 * number, 200))
            paint(root / f"tiles/sat{satellite}/Sand/{number}.png", (220, 200, 20 * number))
    paint(root / "new/1/a.png", "blue")
    paint(root / "new/2/=1+1.png", "yellow", side_px=300)
    paint(root / "new/2/b.JPG", "blue")
    (root / "mission.toml").write_text(MISSION)
    invoke("run", root / "mission.toml", "--data", root / "tiles", "--out", root / "run")
    return root


def counts(folder):
    satellites = json.loads((folder / "new_tiles.json").read_text())["satellites"]
    return {number: facts["counts"] for number, facts in satellites.items()}


def test_a_run_brings_down_the_summaries(flown):
    assert counts(flown / "run") == {"1": {"Sea": 1, "Sand": 0}, "2": {"Sea": 1, "Sand": 1}}
    assert "New tiles on satellite 2" in (flown / "run" / "report.html").read_text()


def test_predict_labels_files_folders_and_zips(flown, tmp_path, monkeypatch):
    monkeypatch.chdir(flown / "new" / "2")
    archive = shutil.make_archive(tmp_path / "all", "zip", flown / "new" / "1")
    rows = json.loads(invoke("predict", flown / "run", ".", archive, "--json"))
    labels = {row["name"]: row["label"] for row in rows}
    assert labels == {"=1+1.png": "Sand", "b.JPG": "Sea", f"{archive}/a.png": "Sea"}
    table = invoke("predict", flown / "run" / "model.safetensors", "=1+1.png", "--csv")
    [row] = csv.DictReader(table.splitlines())
    assert (row["name"], row["label"]) == ("'=1+1.png", "Sand")
    assert 0.5 < float(row["confidence"]) <= 1


def test_predict_names_unreadable_images_after_the_others(flown, tmp_path):
    paint(tmp_path / "good.png", "blue")
    (tmp_path / "bad.png").write_text("no image")
    result = CliRunner().invoke(app, ["predict", str(flown / "run"), str(tmp_path)])
    assert result.stdout.startswith("Sea") and "good.png" in result.stdout
    assert isinstance(result.exception, InputError) and "bad.png" in str(result.exception)


def test_evaluate_fits_sizes_and_ignores_letter_case(flown, tmp_path):
    paint(tmp_path / "SAND" / "1.png", "yellow", side_px=40)
    scored = json.loads(invoke("evaluate", flown / "run", "--data", tmp_path, "--json"))
    assert scored == {"accuracy": 1, "samples": 1}


@pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")
def test_payloads_with_only_their_own_folders_report_a_growing_one(flycube, tmp_path):
    # The closed form needs no PyTorch and few bytes, which suits real time.
    (tmp_path / "mission.toml").write_text(
        'satellites = 2\ntraining.learner = "closed-form"\nalgorithm.name = "merge"\n'
        "features = { filters = 0, colour_mixes = 4, layout_grid = 1 }\n" + MISSION.splitlines()[-1]
    )
    for number in range(4):
        paint(tmp_path / f"1/Sea/{number}.png", (0, 20 * number, 200))
        paint(tmp_path / f"2/Sand/{number}.png", (220, 200, 20 * number))
    flycube.succeeds("keys", "new", "keys")
    boards = flycube.start("emulate", "--satellites", 2, "--keys", "keys", "--json")
    server, _ = (
        flycube.start(
            *("payload", "mission.toml", "--port", port, "--keys", "keys", "--data", node),
            *("--store", f"{node}.sqlite", "--out", f"out{node}"),
            *("--set", "data.scan_interval_s=0.2", "--set", "data.summary_timeout_s=60"),
        )
        for node, port in json.loads(boards.stdout.readline())["ports"].items()
    )
    assert any(line.startswith("Finished") for line in server.stderr)
    paint(tmp_path / "camera/a.png", (220, 200, 30))
    (tmp_path / "new").mkdir()
    (tmp_path / "camera").rename(tmp_path / "new" / "2")
    assert server.stderr.readline().startswith("New tiles on satellite 2: 1 Sand.")
    server.terminate()
    assert server.wait(timeout=60) == 0
    assert counts(tmp_path / "out1")["2"] == {"Sea": 0, "Sand": 1}
