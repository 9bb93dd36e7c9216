"""A payload's own account of a mission: one JSON line for each event, in Unix time."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flycube_payload.errors import refuse_newer
from flycube_payload.node import Observer, Weights
from flycube_payload.supervisor import NO_SPACE
from flycube_tools.progress import say

JOURNAL_FILE = "journal.jsonl"
FORMAT_VERSION = 1

Event = dict[str, Any]


def round_path(folder: Path, number: int) -> Path:
    return folder / f"round-{number}.safetensors"


class Journal(Observer):
    """Appends, so that the account goes on after a reboot."""

    def __init__(self, folder: Path, save_round: Callable[[Path, Weights], None] | None) -> None:
        self._folder = folder
        self._save_round = save_round

    def write(self, event: str, **facts: object) -> None:
        """A full disk costs the line, and not the mission."""
        line = (json.dumps({"event": event, "time_s": time.time()} | facts) + "\n").encode()
        try:
            with (self._folder / JOURNAL_FILE).open("ab", buffering=0) as file:
                end = file.tell()
                if file.write(line) < len(line):
                    file.truncate(end)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise

    def computed(self, node_id: int, activity: str, start_s: float, end_s: float) -> None:
        self.write("computed", activity=activity, duration_s=end_s - start_s)

    def round_closed(
        self, node_id: int, number: int, weights: Callable[[], Weights], contributors: Sequence[int]
    ) -> None:
        if self._save_round:
            self._save_round(round_path(self._folder, number), weights())
        self.write("round", number=number, contributors=list(contributors))
        say(f"Round {number} closed.")

    def noted(self, node_id: int, text: str) -> None:
        self.write("note", text=text)
        say(text)


class JournalReader:
    """Follows a journal that another process is writing."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE
        self._offset = 0

    def new_events(self) -> list[Event]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        events = [json.loads(line) for line in lines]
        for event in events:
            refuse_newer(self._path, event.get("format_version"), FORMAT_VERSION)
        return events
