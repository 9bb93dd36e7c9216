"""Keys stay out of git."""

import shutil
import subprocess
from pathlib import Path

import pytest

from flycube_ground.keys import new_key


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "flycube.key\n"),
        ("flycube.key\n", "flycube.key\n"),
        ("notes", "notes\nflycube.key\n"),
    ],
)
def test_a_key_folder_ignores_itself(tmp_path, before, after):
    if before:
        (tmp_path / ".gitignore").write_text(before)
    new_key(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == after


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("name", ["keys2/flycube.key", "keys2/node-1.keyring"])
def test_the_repository_ignores_keys_in_any_folder(tmp_path, name):
    shutil.copy(Path(__file__).parents[2] / ".gitignore", tmp_path)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    subprocess.run(["git", "check-ignore", "--quiet", name], cwd=tmp_path, check=True)
