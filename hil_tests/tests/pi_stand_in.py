"""Stands in for a Pi's sudo, systemctl, udevadm and lsblk.

$STAND_IN_PI is that Pi's whole system. Its folder `usb`, if any, is a board's unmounted drive.
"""

import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def is_running(pi):
    """The service inherits the lock, so this holds for exactly as long as it lives."""
    with (pi / "service.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def stop(pi, how=signal.SIGTERM):
    if is_running(pi):
        with suppress(ProcessLookupError):
            os.killpg(int((pi / "service.pid").read_text()), how)
        with (pi / "service.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


def start(pi, name):
    lines = (pi / "etc/systemd/system" / name).read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")
    log = Path(unit["StandardOutput"].removeprefix("append:"))
    with (pi / "service.lock").open("w") as lock, log.open("ab") as output:
        fcntl.flock(lock, fcntl.LOCK_EX)
        service = subprocess.Popen(
            shlex.split(unit["ExecStart"]),
            cwd=unit["WorkingDirectory"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    (pi / "service.pid").write_text(str(service.pid))


def main(pi, words):
    with (pi / "calls").open("a") as calls:
        print(*words, file=calls)
    match words:
        case ["sudo", "-n", "true"] | ["udevadm", *_]:
            pass
        case ["sudo", "-n", "install", "-m", "644", source, target]:
            (pi / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, pi / target.lstrip("/"))
        case ["sudo", "-n", "systemctl" | "udevadm", *_]:
            main(pi, words[2:])
        case ["systemctl", "daemon-reload" | "enable" | "disable", *_]:
            pass
        case ["systemctl", "is-active", *_]:
            sys.exit(0 if is_running(pi) else 3)
        case ["systemctl", "stop", _]:
            stop(pi)
        case ["systemctl", "start", name]:
            if not is_running(pi):
                start(pi, name)
        case ["lsblk", *_]:
            place = str((pi / "mounted").readlink()) if (pi / "mounted").exists() else None
            drive = {"path": "/dev/stand-in", "label": "PYCUBED", "mountpoint": place}
            print(json.dumps({"blockdevices": [drive] if (pi / "usb").exists() else []}))
        case ["sudo", "-n", "mount", *_, "/dev/stand-in", place]:
            Path(place).rmdir()
            Path(place).symlink_to(pi / "usb")
            (pi / "mounted").symlink_to(place)
        case ["sudo", "-n", "umount", place]:
            (pi / "mounted").unlink()
            Path(place).unlink()
            Path(place).mkdir()
        case _:
            sys.exit(f"The stand-in Pi does not know: {shlex.join(words)}")


if __name__ == "__main__":
    main(Path(os.environ["STAND_IN_PI"]), sys.argv[1:])
