"""A file of radio frames as they were transmitted: a header, then one JSON line for each."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flycube_payload.errors import InputError, refuse_newer

FORMAT_VERSION = 1
_VERSION_FIELD = "flycube_capture"


class Captured(NamedTuple):
    time_s: float
    frame: bytes
    #: Sent again by a fault, and not by the node that it names.
    is_recording: bool = False


def write_capture(path: Path, about: str, captured: Iterable[Captured]) -> None:
    rows = [[round(time_s, 6), frame.hex(), again] for time_s, frame, again in captured]
    lines = map(json.dumps, [{_VERSION_FIELD: FORMAT_VERSION, "about": about}, *rows])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def read_capture(path: Path) -> tuple[str, list[Captured]]:
    """What the capture is of, and its frames."""
    try:
        first, *rows = path.read_bytes().splitlines()
        header = json.loads(first)
        refuse_newer(path, int(header[_VERSION_FIELD]), FORMAT_VERSION)
        return header["about"], [
            Captured(float(time_s), bytes.fromhex(frame), bool(again))
            for time_s, frame, again in map(json.loads, rows)
        ]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a FLyCube capture, or is damaged.") from None
