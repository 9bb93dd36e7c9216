"""A small client of the console's HTTP API. Results are the API's JSON."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

# Importing httpx would take longer than all the rest of `flycube cmd`.
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from flycube_ground.console import ADDRESS_FILE, API_VERSION, TOKEN_FILE
from flycube_payload.errors import InputError
from flycube_payload.toml_files import toml_text

#: Longer than the console waits for its station, so that a timeout is seldom in doubt.
_TIMEOUT_S = 150.0
_POLL_S = 0.2
_BLOCK_BYTES = 2**16


def _raise_refusal(response: HTTPResponse) -> None:
    if 400 <= response.status < 500:
        detail = json.load(response)["detail"]
        if isinstance(detail, list):
            detail = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in detail)
        raise InputError(detail)
    if response.status >= 300:
        raise InputError(f"The console failed with status {response.status}.")


class Client:
    """A refusal, or a console that does not answer, raises InputError."""

    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    @classmethod
    def from_folder(cls, folder: str | Path) -> Self:
        """For the console that runs with this `--dir`."""
        address, token = (Path(folder, name) for name in (ADDRESS_FILE, TOKEN_FILE))
        if not address.is_file():
            raise InputError(f"No console is running with --dir {folder}.")
        return cls(address.read_text().strip(), token.read_text().strip())

    def _json(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        with self._send(method, path, body, query) as response:
            return json.load(response)

    def _connection(self) -> tuple[HTTPConnection, str]:
        """Direct, since a proxy must not see the token; and the API's path."""
        url = urlsplit(self._url)
        if url.scheme not in ("http", "https"):
            raise InputError(f"The console's address starts with http://, unlike {self._url!r}.")
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        return kind(url.netloc, timeout=_TIMEOUT_S), f"{url.path.rstrip('/')}/api/v{API_VERSION}"

    @contextmanager
    def _send(
        self, method: str, path: str, body: object, query: dict[str, Any]
    ) -> Iterator[HTTPResponse]:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        try:
            content = None if body is None else json.dumps(body, allow_nan=False).encode()
        except ValueError as error:
            raise InputError(f"This cannot be sent: {error}.") from error
        doubt = ""
        try:
            connection, root = self._connection()
            with closing(connection):
                connection.connect()
                doubt = " It may have acted: look before you repeat this." * (method != "GET")
                target = f"{root}{quote(path)}?{given}".rstrip("?")
                connection.request(method, target, content, self._headers)
                with connection.getresponse() as response:
                    _raise_refusal(response)
                    yield response
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(
                f"The console at {self._url} does not answer: {error}.{doubt}"
            ) from error

    def _save(self, path: str, file: str | Path, **query: Any) -> str:
        if Path(file).exists():
            raise InputError(f"{file} exists. Name another file.")
        draft = Path(f"{file}.part")
        try:
            with draft.open("wb") as sink:
                sink.writelines(self._download(path, query))
            return str(draft.replace(file))
        finally:
            draft.unlink(missing_ok=True)

    def _download(self, path: str, query: dict[str, Any]) -> Iterator[bytes]:
        with self._send("GET", path, None, query) as response:
            while block := response.read(_BLOCK_BYTES):
                yield block
            if response.length:  # Reading by blocks does not itself notice an early end.
                raise IncompleteRead(b"", response.length)

    def queue(
        self,
        node_id: int,
        name: str,
        *,
        confirmed: bool = False,
        at_utc_s: int | None = None,
        key: str | None = None,
        **args: int | str,
    ) -> Any:
        """Queue a command for the satellite's next pass. Repeating a `key` queues nothing more."""
        request = {"node_id": node_id, "name": name, "args": args, "key": key}
        return self._json(
            "POST", "/commands", request | {"confirmed": confirmed, "at_utc_s": at_utc_s}
        )

    def wait(self, command_id: int, timeout_s: float = 60.0) -> Any:
        """Wait for a command's outcome, and return it as it then stands."""
        ends_s = time.monotonic() + timeout_s
        while True:
            record = self._json("GET", f"/commands/{command_id}")
            if record["state"] not in ("queued", "sent") or time.monotonic() >= ends_s:
                return record
            time.sleep(_POLL_S)

    def status(self) -> Any:
        """The modem and each satellite's latest values."""
        return self._json("GET", "/status")

    def passes(self, count: int = 20) -> Any:
        """The next passes."""
        return self._json("GET", "/passes", count=count)

    def transmit(self, enabled: bool) -> Any:
        """Allow or stop all transmission."""
        return self._json("PUT", "/transmit", {"enabled": enabled})

    def speed(self, speed: float) -> Any:
        """Set the pace of emulated time."""
        return self._json("PUT", "/speed", {"speed": speed})

    def dictionary(self) -> Any:
        """The commands that the console knows."""
        return self._json("GET", "/dictionary")

    def commands(self, count: int = 100) -> Any:
        """The queue and past commands."""
        return self._json("GET", "/commands", count=count)

    def cancel(self, command_id: int) -> Any:
        """Withdraw a queued command."""
        return self._json("DELETE", f"/commands/{command_id}")

    def learning(self) -> Any:
        """Missions, rounds and transfers."""
        return self._json("GET", "/learning")

    def send_up(self, mission: str) -> Any:
        """Queue a mission file, or a bundled mission, for the satellites."""
        path, request = Path(mission), {"name": mission}
        if path.is_file():
            request = {"name": path.stem, "toml": toml_text(path, "mission")}
        return self._json("POST", "/missions", request)

    def start(self, mission_id: int) -> Any:
        """Start or resume a mission."""
        return self._json("POST", f"/missions/{mission_id}/start")

    def pause(self, mission_id: int) -> Any:
        """Pause a mission."""
        return self._json("POST", f"/missions/{mission_id}/pause")

    def stop(self, mission_id: int) -> Any:
        """Stop a mission for good."""
        return self._json("POST", f"/missions/{mission_id}/stop")

    def download(self, mission_id: int, file: str, round_number: int | None = None) -> str:
        """Save the model that a mission has in use, or a round's."""
        return self._save(f"/missions/{mission_id}/model", file, round=round_number)

    def return_to(self, mission_id: int, round_number: int) -> Any:
        """Have the satellites use an earlier round's model."""
        return self._json("PUT", f"/missions/{mission_id}/model", {"round": round_number})

    def series(
        self, node_id: int, name: str, start: float | None = None, end: float | None = None
    ) -> Any:
        """One value over a span of Unix seconds."""
        return self._json("GET", "/series", node_id=node_id, name=name, start=start, end=end)

    def events(self, count: int = 100) -> Any:
        """The latest events."""
        return self._json("GET", "/events", count=count)

    def alarms(self) -> Any:
        """Alarms, the unacknowledged first."""
        return self._json("GET", "/alarms")

    def acknowledge(self, alarm_id: int) -> Any:
        """Say that an alarm has been seen."""
        return self._json("POST", f"/alarms/{alarm_id}/acknowledge")

    def limits(self) -> Any:
        """The limits that raise alarms."""
        return self._json("GET", "/limits")

    def limit(self, name: str, low: float | None = None, high: float | None = None) -> Any:
        """Set or remove a value's limits."""
        return self._json("PUT", "/limits", {"name": name, "low": low, "high": high})

    def past_passes(self, count: int = 50) -> Any:
        """Passes that have begun."""
        return self._json("GET", "/past-passes", count=count)

    def replay(self, pass_id: int) -> Any:
        """All that was archived in a pass."""
        return self._json("GET", f"/past-passes/{pass_id}")

    def export(
        self, table: str, file: str, start: float | None = None, end: float | None = None
    ) -> str:
        """Save values, events or frames as CSV."""
        return self._save(f"/export/{table}.csv", file, start=start, end=end)
