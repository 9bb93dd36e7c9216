"""The keys that a host's board may run with, kept on disk beside the installed key.

The installed key's file is never changed, since other nodes may share its folder. It stays a
candidate, so that a board that is flashed again is found again.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from flycube_payload.errors import InputError, refuse_newer
from flycube_payload.link.keys import KEY_BYTES, Key, read_key

FORMAT_VERSION = 1
#: More than one, so that the replay of an abandoned offer cannot displace the live one.
_KEPT_OFFERS = 8


class KeyRing:
    def __init__(self, folder: Path, node_id: int) -> None:
        self._path = folder / f"node-{node_id}.keyring"
        self._installed = read_key(folder)
        keys = self._read() if self._path.exists() else [self._installed]
        #: The key of the board's confirmed firmware.
        self.confirmed = keys[0]
        #: Keys that a trial may bring, newest first.
        self.offered = keys[1:]

    def candidates(self) -> list[Key]:
        return list(dict.fromkeys([self.confirmed, *self.offered, self._installed]))

    def offer(self, present: Key, new: Key) -> None:
        """No update starts during a trial, so an offer also shows that `present` is confirmed."""
        earlier = self.offered if present == self.confirmed else []
        if new not in earlier:
            self._write(present, [new, *earlier][:_KEPT_OFFERS])

    def keep_only(self, key: Key) -> None:
        self._write(key, [])

    def _read(self) -> list[Key]:
        try:
            document = json.loads(self._path.read_bytes())
            refuse_newer(self._path, int(document["format"]), FORMAT_VERSION)
            secrets = [bytes.fromhex(text) for text in document["keys"]]
        except (ValueError, KeyError, TypeError):
            # The parser's own message could quote a key.
            secrets = []
        if {len(secret) for secret in secrets} != {KEY_BYTES}:
            raise InputError(f"{self._path} is not a FLyCube key ring.")
        return [Key(secret) for secret in secrets]

    def _write(self, confirmed: Key, offered: Sequence[Key]) -> None:
        keys = [key.reveal().hex() for key in (confirmed, *offered)]
        draft = self._path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump({"format": FORMAT_VERSION, "keys": keys}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        if os.name == "posix":
            # Or a power cut could undo the renaming.
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        self.confirmed, self.offered = confirmed, list(offered)
