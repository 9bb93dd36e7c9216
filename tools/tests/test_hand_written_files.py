"""Mission and bench files as Windows and people write them, and files given by mistake."""

import pytest

from flycube_hil.bench_file import load_bench
from flycube_payload.errors import InputError
from flycube_payload.toml_files import MAX_FILE_BYTES
from flycube_tools.mission_file import load_mission

NODE = '\n[nodes.1]\nport = "COM3"\n'


def written(folder, text):
    path = folder / "File.TOML"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return str(path)


@pytest.mark.parametrize("spelling", [r"'data\tiles'", r'"data\\tiles"', r"'.\data\tiles'"])
def test_a_relative_windows_path_means_the_same_everywhere(tmp_path, spelling):
    meant = tmp_path / "data" / "tiles"
    assert load_mission(written(tmp_path, f"dataset = {spelling}")).dataset == meant.resolve()
    assert load_bench(written(tmp_path, f"keys = {spelling}{NODE}")).keys == meant


@pytest.mark.parametrize("path", [r"data\tiles", r"data\new", r"C:\Users\me", r"D:\data"])
def test_a_backslash_that_toml_takes_for_an_escape_is_explained(tmp_path, path):
    with pytest.raises(InputError, match="single quotes"):
        load_mission(written(tmp_path, f'dataset = "{path}"'))
    with pytest.raises(InputError, match="single quotes"):
        load_bench(written(tmp_path, f'keys = "{path}"{NODE}'))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("#" * MAX_FILE_BYTES, "over the limit of 2 MB", id="huge"),
        pytest.param("dead = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param('dataset = "~no-such-user/tiles"', "unknown home folder", id="home"),
    ],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        load_mission(written(tmp_path, text))
