"""What is done to each Pi, from this end of SSH."""

import shutil
import tarfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from flycube_hil.bench_file import BenchFile, BenchNode
from flycube_hil.ssh import Remote
from flycube_payload.errors import InputError

if TYPE_CHECKING:
    from flycube_tools.deploying.release import Release

#: Returns what to tell the user.
Job = Callable[[Remote], str]

_AT_ONCE = 8
_INSTALLER = Path(__file__).with_name("on_pi.py")
# -m, because a Pi has no clock of its own, and tar complains of files from the future.
_UNPACK = 'umask 077 && mkdir -p "$1" && tar -xmf - -C "$1" || { rm -rf "$1"; exit 1; }'


def pis(bench: BenchFile, only: Sequence[int]) -> list[BenchNode]:
    nodes = {node.id: node for node in bench.nodes.values() if node.ssh}
    if not nodes:
        raise InputError('The bench file names no Pi. Give a node ssh = "user@host".')
    if unknown := set(only) - set(nodes):
        raise InputError(f"The bench file has no Pi for node {min(unknown)}.")
    places = [(node.ssh, *node.ssh_options) for node in nodes.values()]
    if len(set(places)) < len(places):
        raise InputError("Two nodes have the same ssh destination, and a Pi runs one payload.")
    return [node for node in nodes.values() if not only or node.id in only]


def on_each(nodes: Sequence[BenchNode], job: Job) -> Iterator[tuple[BenchNode, bool, str]]:
    """Each node, whether the job succeeded there, and its report."""

    def attempt(node: BenchNode) -> tuple[BenchNode, bool, str]:
        name = f"Node {node.id} ({node.ssh})"
        try:
            return node, True, f"{name}: {job(Remote(node)).strip()}"
        except InputError as error:
            return node, False, f"{name}: {str(error).removeprefix(f'{name}: ')}"
        except (OSError, tarfile.TarError) as error:
            return node, False, f"{name}: {error}"

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(attempt, nodes)


def _installer(remote: Remote, action: str, *words: str) -> list[str]:
    python = remote.node.python or "python3"
    return [python, "-I", "-c", _INSTALLER.read_text("utf-8"), action, remote.node.root, *words]


def rehearsing(release: "Release") -> Job:
    def rehearse(remote: Remote) -> str:
        remote.run(*_installer(remote, "check", remote.node.port))
        return f"would install {release.name}, with {release.data_text(remote.node.id)}."

    return rehearse


def installing(release: "Release", flash: bool) -> Job:
    def install(remote: Remote) -> str:
        remote.run(*_installer(remote, "check", remote.node.port))
        with TemporaryFile() as archive:
            release.pack(remote.node, archive)
            archive.seek(0)
            folder = f"{remote.node.root}/releases/{release.name}"
            remote.run("sh", "-c", _UNPACK, "sh", folder, stdin=archive)
        words = (release.name, "flash" if flash else "", *release.bench.radio_options)
        return remote.run(*_installer(remote, "install", *words))

    return install


def rolling_back(bench: BenchFile, flash: bool) -> Job:
    # The earlier release may date from another antenna, frequency or power.
    return lambda remote: remote.run(
        *_installer(remote, "rollback", "flash" if flash else "", *bench.radio_options)
    )


def collecting(folder: Path) -> Job:
    def collect(remote: Remote) -> str:
        target, count = folder / f"node-{remote.node.id}", 0
        with TemporaryFile() as file:
            remote.save_output(file, *_installer(remote, "collect"))
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                for member in archive:
                    path = (target / member.name).resolve()
                    content = archive.extractfile(member) if member.isfile() else None
                    if content is None or not path.is_relative_to(target.resolve()):
                        raise InputError(f"it sent {member.name}, which is no result.")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as copy:
                        shutil.copyfileobj(content, copy)
                    count += 1
        return f"collected {count} files in {target}."

    return collect
