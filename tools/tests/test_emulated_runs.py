import json
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from flycube_payload.errors import InputError
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.mission_file import load_mission
from flycube_tools.report import render_report
from flycube_tools.report.figures import figures
from flycube_tools.result import RunResult
from flycube_tools.runner import ReplicasDiffer, agreed_model, run_mission
from flycube_tools.workload import Workload

SHORT = """
satellites = 2
data = { tile_px = 32, synthetic_tiles = 120 }
training = { local_steps = 30, batch_size = 8 }
algorithm = { rounds = 2 }
codec = { bits = 6 }
"""
COLOURS = {"forest": (30, 140, 40), "sea": (20, 50, 170), "desert": (220, 190, 120)}


def paint_tiles(folder, names, count, seed):
    random = np.random.default_rng(seed)
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = COLOURS[name] + random.integers(-20, 20, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")


def imagined_result(frames=(), **settings):
    mission = Mission(data={"synthetic_tiles": 60}, **settings)
    logbook = Logbook(score=lambda weights: 0.5)
    for start_s, end_s in frames:
        logbook.sent(1, start_s, end_s, 255)
    return RunResult(mission, Workload.prepare(mission), logbook, {}, 0.5, 36_000, 1)


def test_a_run_learns_repeats_from_its_own_file_and_can_be_evaluated(flycube, tmp_path):
    paint_tiles(tmp_path / "tiles", COLOURS, 20, seed=1)
    paint_tiles(tmp_path / "other", ["sea", "forest"], 5, seed=2)
    (tmp_path / "short.toml").write_text(SHORT)
    arguments = ["--data", "tiles", "--set", "link.loss=0.05", "--set", "seed=4", "--json"]
    printed = json.loads(flycube.succeeds("run", "short.toml", *arguments))

    first = tmp_path / printed.pop("folder")
    files = {path.name for path in first.iterdir()}
    assert files == {"mission.toml", "model.safetensors", "report.html", "summary.json"}
    assert json.loads((first / "summary.json").read_text()) == printed
    assert (printed["fidelity"], printed["seed"]) == ("emulated", 4)
    assert printed["accuracy"] > 0.9
    assert "synthetic" not in json.dumps(printed)
    assert [entry["round"] for entry in printed["history"]] == [1, 2]
    # The last model still has to reach the other satellite.
    assert printed["history"][-1]["mission_time_s"] < printed["mission_time_s"]
    assert printed["history"][-1]["bytes_on_air"] < printed["bytes_on_air"]
    assert 760 < printed["energy_wh"] * 3.6e6 / printed["mission_time_s"] < 3138

    assert "emulated fidelity" in flycube.succeeds("run", first / "mission.toml", "--out", "again")
    model = (first / "model.safetensors").read_bytes()
    assert (tmp_path / "again" / "model.safetensors").read_bytes() == model

    scored = json.loads(flycube.succeeds("evaluate", first, "--data", "other", "--json"))
    assert scored == {"accuracy": 1.0, "samples": 10}


def test_a_mission_that_cannot_finish_ends_at_its_limit(tmp_path):
    (tmp_path / "short.toml").write_text(SHORT)
    mission = load_mission(str(tmp_path / "short.toml"), ["time_limit_s=7"])
    with pytest.raises(InputError, match=r"within time_limit_s \(7 s\).*at work: 1, 2"):
        run_mission(mission)


def test_one_differing_bit_between_nodes_is_caught():
    zero = {"w": np.zeros(3, np.float32)}
    with pytest.raises(ReplicasDiffer, match=r"Nodes \[3\]"):
        agreed_model({1: zero, 2: zero, 3: {"w": np.array([0, -0.0, 0], np.float32)}})


def test_the_mission_id_follows_the_plan_and_not_the_bench():
    def mission_id(**settings):
        return imagined_result(**settings).workload.mission_id

    assert mission_id() == mission_id(name="other", link={"loss": 0.1}) != mission_id(seed=1)


def test_every_form_of_a_result_carries_its_caveats():
    result = imagined_result()
    terminal = "\n".join([result.headline(), *result.assumptions])
    page = render_report(result).partition("<script>")[0]
    for text in (terminal, page, json.dumps(result.summary())):
        assert "emulated" in text and "synthetic" in text
        assert text.count("an assumption, not a measurement") == 2


def test_the_report_shows_users_text_as_text_and_fetches_nothing():
    markup = '</script><img src="x"> & {{ 7 * 7 }}'
    result = imagined_result(name=markup, description=markup)
    result.logbook.noted(1, 2.0, markup)
    result.logbook.computed(1, markup, 0, 1)
    addresses, texts = [], []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            addresses.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, text):
            texts.append(text.strip())

    Page().feed(render_report(result))
    assert addresses == ["data:,"]
    assert texts.count(markup) == 3


def test_the_timeline_joins_frames_and_keeps_silences():
    starts_s = [0.1 * number + (6000 if number >= 150_000 else 0) for number in range(300_000)]
    result = imagined_result(frames=[(start_s, start_s + 0.09) for start_s in starts_s])
    radio = figures(result)["timeline"]["data"][0]
    assert radio["base"] == pytest.approx([0, 21_000 / 3600], abs=1e-4)
    assert radio["x"] == pytest.approx([15_000 / 3600] * 2, abs=1e-4)
