"""What became of each cell, kept in the sweep's folder as soon as it is known."""

import json
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from flycube_payload.errors import InputError, refuse_newer

STORE_FILE = "cells.sqlite"
STORE_VERSION = 1

Status = Literal["done", "cannot work", "failed", "crashed"]


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    summary: dict[str, Any] = field(default_factory=dict)
    traceback: str = ""

    @property
    def is_final(self) -> bool:
        """A failure may be the computer's, such as a full disk, so it is tried again."""
        return self.status in ("done", "cannot work")


class OutcomeStore:
    """Holds the folder against other sweeps until it is closed, or the process dies."""

    def __init__(self, folder: Path) -> None:
        path = self._path = folder / STORE_FILE
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out needs a folder, and {folder} is a file.")
        folder.mkdir(parents=True, exist_ok=True)
        if not path.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and holds no sweep. Choose another --out.")
        try:
            self._db = sqlite3.connect(path, timeout=0, isolation_level=None)
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > STORE_VERSION:
                self.close()
                refuse_newer(path, found, STORE_VERSION)
            self._db.execute(f"PRAGMA user_version = {STORE_VERSION}")
            self._db.execute("CREATE TABLE IF NOT EXISTS cells (key TEXT PRIMARY KEY, outcome)")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"Another sweep is running in {folder}.") from error
            raise InputError(f"Cannot use {path}: {error}.") from error

    def get(self, key: str) -> Outcome | None:
        row = self._db.execute("SELECT outcome FROM cells WHERE key = ?", (key,)).fetchone()
        return Outcome(**json.loads(row[0])) if row else None

    def put(self, key: str, outcome: Outcome) -> None:
        try:
            self._db.execute("REPLACE INTO cells VALUES (?, ?)", (key, json.dumps(vars(outcome))))
        except sqlite3.OperationalError as error:
            raise InputError(f"Cannot write {self._path}: {error}.") from error

    def close(self) -> None:
        self._db.close()
