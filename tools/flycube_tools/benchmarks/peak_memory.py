"""This process's peak resident memory."""

import re
from pathlib import Path

from flycube_payload.errors import InputError

# Not getrusage, whose peak starts at that of the parent process.
_STATUS = Path("/proc/self/status")


def peak_mib() -> float:
    if not _STATUS.exists():
        raise InputError(f"This benchmark reads {_STATUS}, so it runs only on Linux.")
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", _STATUS.read_text())
    return int(peak_kib) / 1024
