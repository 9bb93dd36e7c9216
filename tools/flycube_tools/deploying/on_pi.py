"""The Pi's half of a deployment. It is sent over SSH, and needs only the standard library."""

import fcntl
import getpass
import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Sequence
from pathlib import Path

SERVICE = "flycube-payload.service"
RULES = "99-flycube.rules"
# PyPI's torch for Linux brings gigabytes of CUDA.
TORCH_INDEX = "https://download.pytorch.org/whl/cpu"
# A build for newer processors than the Cortex-A53 may import, and then die as it computes.
TRIAL = """
import sys, torch
if torch.__version__.partition("+")[0] != sys.argv[1]:
    sys.exit(f"It has torch {torch.__version__}, and needs {sys.argv[1]}.")
torch.nn.Conv2d(3, 4, 3)(torch.ones(2, 3, 8, 8) @ torch.ones(8, 8)).sum().backward()
import flycube_tools.cli, flycube_tools.payload_service
from flycube_tools.mission_file import load_mission
load_mission("mission.toml")
"""
RESULTS = ("*/payload.log", "*/journal.jsonl", "*/*.safetensors", "*/new_tiles.json", "*/*.toml")


def run(purpose: str, *words: object, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"{purpose} failed: {error}.")
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()[-3:]
        reason = "\n".join(lines).removeprefix("Error: ") or f"exit status {done.returncode}."
        sys.exit(f"{purpose} failed: {reason}")
    return done.stdout


def sudo(*words: object) -> None:
    run(f"`sudo {' '.join(map(str, words))}`", "sudo", "-n", *words)


def check(root: Path, port: str) -> None:
    if sys.maxsize < 2**32:
        sys.exit("torch needs a 64-bit system. Install the 64-bit Raspberry Pi OS.")
    if tuple(sys.version_info) < (3, 11):
        sys.exit(f"FLyCube needs Python 3.11 or newer, and {sys.executable} is older.")
    for path in (str(root), port):
        if not re.fullmatch(r"[\w/.:+@-]+", path):
            sys.exit(f"The service cannot name {path!r}. Use no spaces or special characters.")
    run("sudo without a password", "sudo", "-n", "true")


def build(release: Path) -> None:
    manifest = json.loads((release / "release.json").read_bytes())
    torch = next(line for line in manifest["requirements"] if line.startswith("torch=="))
    venv, reuses = release / "venv", manifest["reuses_packages"]
    options = ["--without-pip"] if reuses else []
    run("Making a virtual environment", sys.executable, "-m", "venv", *options, venv)
    python = venv / "bin" / "python"
    paths = [str(release / "code")]
    if reuses:
        paths += [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    else:
        # /tmp may be in memory, of which a Pi Zero has too little for these wheels.
        os.environ["TMPDIR"] = str(release)
        pip = (python, "-m", "pip", "install", "--no-cache-dir", "--prefer-binary")
        run("Installing torch", *pip, "--no-deps", "--index-url", TORCH_INDEX, torch)
        run("Installing the packages", *pip, *manifest["requirements"])
    packages = sysconfig.get_path("purelib", "venv", {"base": str(venv)})
    Path(packages, "flycube.pth").write_text("\n".join(paths) + "\n")
    run("Trying the release", python, "-P", "-c", TRIAL, torch.partition("==")[2], cwd=release)


def point(link: Path, release: Path) -> None:
    draft = link.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(Path("releases", release.name))
    draft.replace(link)


def install_service(root: Path, release: Path) -> None:
    manifest = json.loads((release / "release.json").read_bytes())
    # By mission, so that deploying the same one again resumes it.
    results = root / "runs" / manifest["run"]
    for folder in (results, root / "new_tiles"):
        folder.mkdir(parents=True, exist_ok=True)
    (results / "payload.log").touch()  # Or systemd would make it, as root.
    shutil.copyfile(release / "mission.toml", results / "mission.toml")
    assets = release / "code" / "firmware_assets" / "pi"
    names = {"user": getpass.getuser(), "root": root, "run": results, "port": manifest["port"]}
    (release / SERVICE).write_text((assets / SERVICE).read_text().format(**names))
    sudo("install", "-m", "644", assets / RULES, f"/etc/udev/rules.d/{RULES}")
    sudo("udevadm", "control", "--reload")
    sudo("udevadm", "trigger", "--subsystem-match=tty")
    sudo("install", "-m", "644", release / SERVICE, f"/etc/systemd/system/{SERVICE}")
    sudo("systemctl", "daemon-reload")
    sudo("systemctl", "enable", SERVICE)


def flash_board(root: Path, release: Path, radio: Sequence[str]) -> str:
    options = json.loads((release / "release.json").read_bytes())["flash"]
    options += [f"--keys={release / 'keys'}", f"--backup={root / 'backups'}"]
    options += [f"--set={setting}" for setting in radio]
    python = release / "venv" / "bin" / "python"
    return run("Flashing the board", python, "-P", "-m", "flycube_tools", "flash", *options)


def restart_board(release: Path, old: Path | None) -> str:
    """A board runs its old settings and key until it is reset, so the old key commands that."""
    port = json.loads((release / "release.json").read_bytes())["port"]
    command = ("-P", "-m", "flycube_tools", "cmd", "reset", "--yes", f"--port={port}")
    python = release / "venv" / "bin" / "python"
    attempt = subprocess.run(
        [python, *command, f"--keys={(old or release) / 'keys'}"], capture_output=True
    )
    if attempt.returncode:
        return "The board took no reset command. It runs what it ran before until you press reset."
    return "The board was reset, and runs the new firmware."


def activate(root: Path, release: Path, flash: bool, radio: Sequence[str] = ()) -> str:
    current = root / "current"
    old = current.resolve() if current.exists() else None
    if old:
        sudo("systemctl", "stop", SERVICE)
    try:
        notes = (
            flash_board(root, release, radio) + "\n" + restart_board(release, old) if flash else ""
        )
        install_service(root, release)
    except BaseException:
        if old:
            install_service(root, old)
            sudo("systemctl", "start", SERVICE)
        raise
    point(current, release)
    if old:
        point(root / "previous", old)
    sudo("systemctl", "start", SERVICE)
    return notes


def install(root: Path, name: str, flash: str) -> None:
    release = root / "releases" / name
    try:
        build(release)
        notes = activate(root, release, bool(flash))
    finally:
        # A release is large, so only the two that can be run are kept.
        kept = {(root / link).resolve() for link in ("current", "previous")}
        for folder in (root / "releases").iterdir():
            if folder.resolve() not in kept and (folder / "release.json").is_file():
                shutil.rmtree(folder)
    print(f"started {name}.\n{notes}")


def rollback(root: Path, flash: str, *radio: str) -> None:
    if not (root / "previous").exists():
        sys.exit("there is no previous release to return to.")
    release = (root / "previous").resolve()
    notes = activate(root, release, bool(flash), radio)
    print(f"returned to {release.name}.\n{notes}")


def collect(root: Path) -> None:
    runs = root / "runs"
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path in sorted(path for pattern in RESULTS for path in runs.glob(pattern)):
            content = path.read_bytes()  # At once, because the service may be writing it.
            member = tarfile.TarInfo(str(path.relative_to(runs)))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main(action: str, folder: str, *words: str) -> None:
    root = Path(folder).resolve()
    if action == "check":
        check(root, *words)
        return
    if not (root / "releases").is_dir():
        sys.exit(f"nothing has been deployed in {root}.")
    if action == "collect":
        collect(root)
        return
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if action == "install":
            install(root, *words)
        else:
            rollback(root, *words)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"{error}.")
