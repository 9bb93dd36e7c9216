import re
from pathlib import Path

import pytest

from flycube_payload.errors import InputError
from flycube_tools.mission_file import bundled_missions, load_mission, mission_toml

TEXT = 'description = "Año 2"\nseed = 7\n\n[link]\nloss = 0.25\n'


def load_text(tmp_path, text, *overrides):
    path = tmp_path / "mine.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_mission(str(path), overrides)


@pytest.mark.parametrize("name", bundled_missions())
def test_a_resolved_mission_loads_as_itself(tmp_path, name):
    mission = load_mission(name, ["link.outages=[{start_s=0, end_s=9}]"], data=tmp_path)
    assert mission.description
    assert load_text(tmp_path, mission_toml(mission)) == mission


def test_a_file_from_a_windows_editor_loads(tmp_path):
    mission = load_text(tmp_path, TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (mission.name, mission.description, mission.seed) == ("mine", "Año 2", 7)
    assert mission.link.loss == 0.25


def test_overrides_take_toml_values_and_bare_words(tmp_path):
    overrides = ["seed=3", "data.partition=by-class", "ground_station = true", "name=a=b"]
    mission = load_text(tmp_path, TEXT, *overrides, "hardware.ports.0=/dev/ttyACM1")
    assert (mission.seed, mission.data.partition, mission.name) == (3, "by-class", "a=b")
    assert mission.node_ids[0] == 0
    assert mission.hardware.ports == {0: "/dev/ttyACM1"}
    assert mission.link.loss == 0.25


def test_paths_count_from_where_they_were_written(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    mission = load_text(tmp_path, 'dataset = "tiles"', "hardware.keys=keys")
    assert mission.dataset == tmp_path / "tiles"
    assert mission.hardware.keys == tmp_path / "here" / "keys"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[link]\nlos = 0.1", ["link.los is not", "mean link.loss?", "Allowed in [link]: "]),
        ("rounds = 3", ["mean algorithm.rounds?", "Allowed at the top: seed"]),
        ("[codec]\nbits = 17", ["codec.bits = 17", "at least 2 and at most 16"]),
        ('[data]\npartition = "dirichlett"', ["data.partition", "'iid'", "mean dirichlet?"]),
        ('seed = "x"\nsatellites = 0', ["seed = 'x'", "integer", "satellites = 0"]),
        ('model = "lenet5"', ["model should be a table", "Allowed in [model]: name"]),
        ("time_limit_s = nan", ["time_limit_s", "finite"]),
        ('[hardware.ports]\nground = "COM3"', ["hardware.ports.ground", "integer"]),
        ('fidelity = "hardware"\nlink.loss = 0.1', ["link.loss", "emulated"]),
        ("format_version = 2\nnew_key = 1", ["format 2", "Upgrade"]),
        ("seed = 1\nseed = = 2", ["not valid TOML", "line 2"]),
        ("[[link.windows]]\nstart_s = 5\nend_s = 1", ["link.windows[0]", "after start_s"]),
        ("link.windows = 3", ["link.windows should be a list"]),
        ("", ["no settings"]),
        (TEXT.encode("utf-16"), ["Save it as UTF-8"]),
    ],
)
def test_a_bad_file_names_the_key_and_what_is_allowed(tmp_path, text, words):
    with pytest.raises(InputError) as refusal:
        load_text(tmp_path, text)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("override", "words"), [("seed", "KEY=VALUE"), ("seed.x=1", "seed is a value")]
)
def test_a_bad_override_is_explained(tmp_path, override, words):
    with pytest.raises(InputError, match=words):
        load_text(tmp_path, TEXT, override)


def test_the_manuals_examples_load(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "missions.md").read_text(encoding="utf-8")
    assert [load_text(tmp_path, text) for text in re.findall(r"```toml(.*?)```", manual, re.S)]


def test_a_misspelt_mission_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean table3-lenet5\?"):
        load_mission("table3-lenet")
