"""The station's own SQLite file: its commands, and small notes that outlive a restart."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from flycube_payload.errors import InputError, NewerFormat, refuse_newer

FILE_NAME = "station.sqlite"
FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE commands (
    id INTEGER PRIMARY KEY AUTOINCREMENT, node_id INTEGER, state TEXT, key TEXT UNIQUE,
    record TEXT, due_utc_s REAL, ticket TEXT, request BLOB, archived INTEGER DEFAULT 0
);
CREATE INDEX by_state ON commands (state, node_id);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Ledger:
    """Write inside `with ledger.db:`. What that block wrote is on disk when it ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / FILE_NAME
        self.db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            # Two stations on one queue would each send its commands.
            self.db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            refuse_newer(path, version, FORMAT_VERSION)
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                self.db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            self.db.close()
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            reason = "another station is using it" if busy else str(error)
            raise InputError(f"Cannot open {path}: {reason}.") from error
        except NewerFormat:
            self.db.close()
            raise

    def note(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_note(self, name: str, value: Any) -> None:
        with self.db:
            self.db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))
