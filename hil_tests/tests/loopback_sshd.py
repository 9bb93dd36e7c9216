"""A real OpenSSH server on 127.0.0.1, with throwaway keys, that plays any number of Pis."""

import getpass
import os
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

STAND_IN = Path(__file__).with_name("pi_stand_in.py")


class LoopbackSshd:
    def __init__(self, program, folder):
        self.folder = folder
        for name in ("bin", "home", "pis"):
            (folder / name).mkdir()
        for name in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
            subprocess.run(keygen, check=True)
        for name in ("sudo", "systemctl", "udevadm", "lsblk"):
            command = shlex.join([sys.executable, "-IS", str(STAND_IN), name])
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / "bin" / name).chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "known_hosts").write_text(
            f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"
        )
        self.ssh = f"{getpass.getuser()}@127.0.0.1"
        self.ssh_options = [
            *("-F", os.devnull, "-p", str(port), "-i", str(folder / "user")),
            *("-o", f"UserKnownHostsFile={folder / 'known_hosts'}"),
            *("-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none"),
            *("-o", "KexAlgorithms=curve25519-sha256"),  # Much quicker than the default.
        ]
        settings = [
            f"ListenAddress 127.0.0.1:{port}",
            f"HostKey {folder / 'host'}",
            f"AuthorizedKeysFile {folder / 'user.pub'}",
            f"PidFile {folder / 'pid'}",
            f"SetEnv HOME={folder / 'home'} PATH={folder / 'bin'}:/usr/bin:/bin",
            "AcceptEnv STAND_IN_PI",
            "AuthenticationMethods publickey",
            "DisableForwarding yes",
            "PermitUserRC no",
            "StrictModes no",
        ]
        (folder / "config").write_text("\n".join(settings) + "\n")
        log = folder / "log"
        self._server = subprocess.Popen([program, "-D", "-f", folder / "config", "-E", log])
        while not (folder / "pid").exists():
            assert self._server.poll() is None, log.read_text()
            time.sleep(0.02)

    def pi(self, node_id):
        """That Pi's own folder: its `calls` to the stand-ins, its `etc` and its `flycube`."""
        folder = self.folder / "pis" / str(node_id)
        folder.mkdir(exist_ok=True)
        return folder

    def node(self, node_id):
        """A bench file's table for that Pi, but for the board's `port` and `drive`."""
        return {
            "ssh": self.ssh,
            "ssh_options": [*self.ssh_options, "-o", f"SetEnv=STAND_IN_PI={self.pi(node_id)}"],
            "root": str(self.pi(node_id) / "flycube"),
            "python": sys.executable,
        }

    def close(self):
        stop = runpy.run_path(str(STAND_IN))["stop"]
        for pi in (self.folder / "pis").iterdir():
            stop(pi, signal.SIGKILL)
        self._server.terminate()
        self._server.wait()
