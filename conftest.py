"""Fixtures shared by every package's tests."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the flycube command does.

ROOT = Path(__file__).parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep decoded tiles out of the user's cache, in child processes too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLYCUBE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, read in place."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        _missing("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def micropython():
    """MicroPython 1.18, on which CircuitPython 8.2 is based."""
    program = shutil.which("micropython", path=ROOT / ".tools" / "bin")
    if program is None:
        _missing("MicroPython 1.18 is not installed; `make micropython` installs it")
    return program


@pytest.fixture(scope="session")
def chromium():
    """The system's Chromium, for the console's pages."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        _missing("Chromium is not on PATH; Debian's package is `chromium`")
    return program


@pytest.fixture(scope="session")
def rotctld():
    """Hamlib's rotator daemon, whose model 1 is a dummy."""
    program = shutil.which("rotctld")
    if program is None:
        _missing("rotctld is not installed; Debian has it in libhamlib-utils")
    return program


@pytest.fixture
def sshd(tmp_path_factory):
    """OpenSSH on loopback: `.ssh`, `.ssh_options`, and `.node(id)` for a whole stand-in Pi."""
    program = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
    if program is None or shutil.which("ssh") is None:
        _missing("OpenSSH is not installed; Debian has openssh-server and openssh-client")
    if os.geteuid() == 0 and not Path("/run/sshd").is_dir():
        _missing("sshd needs the empty folder /run/sshd when root starts it")
    kit = runpy.run_path(str(ROOT / "hil_tests" / "tests" / "loopback_sshd.py"))
    server = kit["LoopbackSshd"](program, tmp_path_factory.mktemp("sshd"))
    yield server
    server.close()
