"""How long the commands that an operator repeats take, from start to exit."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from flycube_ground.keys import new_key
from flycube_payload.errors import InputError
from flycube_tools.benchmarks import Metric

FIDELITY = "emulated"
PEER = "`import torch`, in processor time"
_REPEATS = 5
_FLYCUBE = ("-m", "flycube_tools")


def _processor_s(words: tuple[str, ...], folder: str) -> float:
    before = os.times()
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    after = os.times()
    if done.returncode:
        raise InputError(f"`python {' '.join(words)}` failed: {done.stderr or done.stdout}")
    return (after.children_user - before.children_user) + (
        after.children_system - before.children_system
    )


@contextmanager
def _serving(folder: str, *words: str) -> Iterator[dict[str, dict[str, str]]]:
    command = [sys.executable, *_FLYCUBE, *words, "--json"]
    scratch = os.environ | {"TMPDIR": folder}  # So that it goes, however the server ends.
    with subprocess.Popen(command, cwd=folder, env=scratch, stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            if not (announcement := server.stdout.readline()):
                raise InputError(f"`flycube {words[0]}` did not start.")
            yield json.loads(announcement)
        finally:
            server.terminate()


def measure(seed: int) -> dict[str, Metric]:
    console = ("console", "--dir=station", "--http-port=0", f"--set=seed={seed}")
    with tempfile.TemporaryDirectory() as folder:
        new_key(Path(folder, "keys"))
        with (
            _serving(folder, "emulate", "--keys=keys", "--satellites=1") as boards,
            _serving(folder, *console),
        ):
            port = boards["ports"]["1"]
            commands = {
                "torch": ("-c", "import torch"),
                "help_s": (*_FLYCUBE, "--help"),
                "cmd_s": (*_FLYCUBE, "cmd", "ping", "--to=1", "--console=station"),
                "cmd_port_s": (*_FLYCUBE, "cmd", "ping", f"--port={port}", "--keys=keys"),
            }
            # In turns, so that a change in the computer's load touches all alike.
            turns = [
                {name: _processor_s(words, folder) for name, words in commands.items()}
                for _ in range(_REPEATS)
            ]
    times_s = {name: median(turn[name] for turn in turns) for name in commands}
    torch_s = times_s.pop("torch")
    return {name: Metric(ours=ours, peer=torch_s, unit="s") for name, ours in times_s.items()}
