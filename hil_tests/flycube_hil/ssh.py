"""Reaches a node's Pi, and the board behind it, through the system's OpenSSH client."""

import os
import select
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from flycube_hil.bench_file import BenchNode
from flycube_hil.port_bridge import READY
from flycube_payload.errors import InputError

SERVICE = "flycube-payload.service"
_SSH_FAILED = 255
_CLOSE_S = 10
# OpenSSH keeps the first value that it meets, so a node's own options override these.
_PATIENCE = ("-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15")


class Remote:
    """One node's Pi. Relative paths start at the home folder there."""

    def __init__(self, node: BenchNode) -> None:
        if not node.ssh or node.ssh.startswith("-"):
            raise InputError(f"Node {node.id} has no usable ssh destination.")
        if shutil.which("ssh") is None:
            raise InputError(f"Node {node.id} needs OpenSSH's client, and ssh is not on PATH.")
        self.node = node
        options = ["-T", "-o", "BatchMode=yes", *node.ssh_options, *_PATIENCE]
        self._ssh = ["ssh", *options, "--", node.ssh]

    @property
    def python(self) -> str:
        """The deployed release's interpreter."""
        return f"{self.node.root}/current/venv/bin/python"

    def command_line(self, *words: str) -> list[str]:
        return [*self._ssh, shlex.join(words)]

    def run(self, *words: str, stdin: bytes | IO[bytes] = b"") -> str:
        """What the command printed. If it fails, InputError has the end of its complaint."""
        done = self._run(words, stdin, subprocess.PIPE)
        if done.returncode:
            raise self.failure(done.returncode, done.stderr)
        return done.stdout.decode(errors="replace")

    def succeeds(self, *words: str) -> bool:
        done = self._run(words, b"", subprocess.PIPE)
        if done.returncode == _SSH_FAILED:
            raise self.failure(done.returncode, done.stderr)
        return done.returncode == 0

    def save_output(self, file: IO[bytes], *words: str) -> None:
        done = self._run(words, b"", file)
        if done.returncode:
            raise self.failure(done.returncode, done.stderr)

    def put(self, source: Path, path: str) -> None:
        """A new file is readable by its owner only."""
        with source.open("rb") as file:
            self.run("sh", "-c", 'umask 077 && cat > "$1"', "sh", path, stdin=file)

    def get(self, path: str, target: Path) -> None:
        with target.open("wb") as file:
            self.save_output(file, "cat", "--", path)

    def failure(self, status: int, complaint: bytes) -> InputError:
        lines = complaint.decode(errors="replace").strip().splitlines()[-6:]
        reason = "\n".join(lines) or f"exit status {status}."
        if status == _SSH_FAILED:
            reason = f"cannot reach its Pi. `ssh` must log in without asking anything.\n{reason}"
        return InputError(f"Node {self.node.id} ({self.node.ssh}): {reason}")

    def _run(
        self, words: tuple[str, ...], stdin: bytes | IO[bytes], stdout: int | IO[bytes]
    ) -> subprocess.CompletedProcess[bytes]:
        given, file = (stdin, None) if isinstance(stdin, bytes) else (None, stdin)
        command = self.command_line(*words)
        return subprocess.run(
            command, input=given, stdin=file, stdout=stdout, stderr=subprocess.PIPE
        )


@contextmanager
def remote_port(node: BenchNode) -> Iterator[str]:
    """A local pseudo-terminal that leads to the board. The payload service waits meanwhile."""
    if os.name != "posix":
        raise InputError(f"Node {node.id}'s port needs a pseudo-terminal, which Windows lacks.")
    remote = Remote(node)
    if not remote.succeeds("test", "-x", remote.python):
        raise remote.failure(1, f"no release in {node.root}. Run `flycube deploy` first.".encode())
    with ExitStack() as stack:
        if remote.succeeds("systemctl", "is-active", "--quiet", SERVICE):
            remote.run("sudo", "-n", "systemctl", "stop", SERVICE)
            stack.callback(remote.run, "sudo", "-n", "systemctl", "start", SERVICE)
        from_board, to_board = stack.enter_context(_bridge(remote))
        yield stack.enter_context(_terminal(from_board, to_board))


@contextmanager
def _bridge(remote: Remote) -> Iterator[tuple[int, int]]:
    command = remote.command_line(remote.python, "-m", "flycube_hil.port_bridge", remote.node.port)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        assert process.stdin and process.stdout and process.stderr
        try:
            # A login script may print first.
            if not any(line.endswith(READY) for line in process.stdout):
                complaint = process.stderr.read()
                raise remote.failure(process.wait(), complaint)
            yield process.stdout.fileno(), process.stdin.fileno()
        finally:
            # The end of its input makes the far end let go of the port.
            try:
                process.communicate(timeout=_CLOSE_S)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def _terminal(from_board: int, to_board: int) -> Iterator[str]:
    import tty

    near, far = os.openpty()
    stopped, stop = os.pipe()
    tty.setraw(far)
    os.set_blocking(near, False)
    os.set_blocking(to_board, False)

    def carry() -> None:
        routes = {from_board: near, near: to_board}
        while stopped not in (readable := select.select([*routes, stopped], [], [])[0]):
            for source in readable:
                # As on USB, an end that has stopped reading loses bytes.
                with suppress(BlockingIOError, BrokenPipeError):
                    if not (data := os.read(source, 4096)):
                        return
                    os.write(routes[source], data)

    thread = threading.Thread(target=carry, daemon=True)
    thread.start()
    try:
        yield os.ttyname(far)
    finally:
        os.close(stop)
        thread.join()
        for descriptor in (near, far, stopped):
            os.close(descriptor)
