import json
from pathlib import Path

import pytest

from flycube_payload.errors import InputError
from flycube_tools.run_folder import claim, model_path


def write(out, text, overwrite=False, name="demo"):
    with claim(out, name, overwrite) as (folder, draft):
        (draft / "summary.json").write_text(text)
    return folder


def test_each_run_gets_a_new_folder_inside_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [write(None, text, name="../my demo") for text in "ab"]
    assert folders == [Path("runs/my-demo"), Path("runs/my-demo-2")]
    assert [(folder / "summary.json").read_text() for folder in folders] == ["a", "b"]


def test_an_earlier_run_is_replaced_only_when_asked(tmp_path):
    write(tmp_path, "first")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, "second")
    write(tmp_path, "third", overwrite=True)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"third", "mine"}


def test_a_folder_is_taken_while_its_run_lasts(tmp_path):
    with claim(tmp_path, "demo", False), pytest.raises(InputError, match="not empty"):
        write(tmp_path, "second")


@pytest.mark.parametrize("target", ["old", "new"])
def test_an_interrupted_run_changes_nothing(tmp_path, target):
    earlier = write(tmp_path / "old", "first") / "summary.json"
    with pytest.raises(KeyboardInterrupt), claim(tmp_path / target, "demo", True) as (_, draft):
        (draft / "summary.json").write_text("half")
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [earlier.parent, earlier]
    assert earlier.read_text() == "first"


def test_a_newer_summary_is_refused(tmp_path):
    write(tmp_path, json.dumps({"format_version": 2}))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match="has format 2"):
        model_path(tmp_path)
