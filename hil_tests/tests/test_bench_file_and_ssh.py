"""The bench file, and reaching a Pi through a real OpenSSH server."""

import pytest

from flycube_hil.bench_file import BenchNode, load_bench
from flycube_hil.ssh import Remote, remote_port
from flycube_payload.errors import InputError

NODES = 'keys = "keys"\nnodes.0 = { port = "COM4", drive = "d" }\nnodes.1.ssh = "pi@one"\n'


def bench(folder, text):
    (folder / "bench.toml").write_text(text, encoding="utf-8-sig")
    return load_bench(folder / "bench.toml")


def test_local_paths_start_at_the_bench_file(tmp_path):
    loaded = bench(tmp_path, NODES)
    assert (loaded.keys, loaded.nodes[0].drive) == (tmp_path / "keys", str(tmp_path / "d"))
    assert [(n.id, n.port) for n in loaded.nodes.values()] == [(0, "COM4"), (1, "/dev/flycube")]


def test_transmitting_needs_a_load_and_a_frequency(tmp_path):
    load, frequency = 'radio.load = "antenna"\n', "radio.frequency_khz = 436000\n"
    texts = ("", load, frequency, load + frequency)
    assert [bench(tmp_path, NODES + t).may_transmit for t in texts] == [False, False, False, True]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("format_version = 2", "Upgrade FLyCube"),
        ("nodes.2.prot = 'x'", r"nodes.2.prot is not a setting.* in \[nodes.2\]: port, ssh"),
        ("nodes.2.ssh = '-v'", "cannot start with"),
        ("nodes.2.drive = 'x'", "nodes.2: give the board's port"),
        ("nodes.2.port = 'COM4'", "nodes 0 and 2 have the same port"),
        ("radio.frequency_khz = 436", "frequency_khz"),
        ("radio = [", "not valid TOML"),
    ],
)
def test_bench_file_mistakes_are_named(tmp_path, line, complaint):
    with pytest.raises(InputError, match=complaint):
        bench(tmp_path, NODES + line)


def test_words_and_files_cross_ssh_unchanged(sshd, tmp_path):
    remote = Remote(BenchNode(id=3, **sshd.node(3)))
    assert remote.run("printf", "%s|", "a b", "$HOME", "it's; *") == "a b|$HOME|it's; *|"
    (tmp_path / "sent").write_bytes(bytes(range(256)))
    remote.put(tmp_path / "sent", str(tmp_path / "a copy"))
    remote.get(str(tmp_path / "a copy"), tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == bytes(range(256))
    with pytest.raises(InputError, match=r"Node 3 .*flycube deploy"), remote_port(remote.node):
        pass


def test_a_pi_with_an_unknown_host_key_is_refused(sshd):
    (sshd.folder / "known_hosts").write_text("")
    with pytest.raises(InputError, match=r"(?s)Node 3 .*cannot reach.*Host key verification"):
        Remote(BenchNode(id=3, **sshd.node(3))).run("true")
