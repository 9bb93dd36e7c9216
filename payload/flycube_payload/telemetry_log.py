"""Keeps the bus's telemetry between passes, and sends the ground what it lacks.

Samples are numbered from the log's start. The board forgets UTC at a reset, so each sample
carries a boot number, and the log notes when a boot began once the board's clock is set.
"""

import asyncio
import hashlib
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgpack

from flycube_bus.dictionary import COMMANDS
from flycube_payload.link.commander import Commander
from flycube_payload.plan import GROUND_ID
from flycube_payload.store import Store, StoreFull

FORMAT_VERSION = 1
PERIOD_S = 60.0
PAGE_SAMPLES = 60
KEPT_PAGES = 7 * 24
KEPT_BOOTS = 256
#: A reply stays short enough for one pass. The ground asks again for the rest.
REPLY_SAMPLES = 720
REQUEST_PREFIX = "telemetry-request-"
REPLY_PREFIX = "telemetry-reply-"
# No name has a slash: a full disk is cleared of those, as earlier missions.
_HEAD_NAME = "telemetry-log"
_ID_NAME = "telemetry-log-id"
_ANSWER_S = 10.0
_LOG = logging.getLogger(__name__)
_READ_TELEMETRY = next(command for command in COMMANDS if command.name == "telemetry")


class Request(NamedTuple):
    """The ground holds this log's samples before `first`."""

    log_id: bytes
    first: int


class Reply(NamedTuple):
    log_id: bytes
    first: int
    #: (boot number, values), numbered from `first`.
    samples: list[tuple[int, dict[str, Any]]]
    more: bool
    boots_utc_s: dict[int, int]
    #: The board's latest boot, and its count of resets in it.
    boot: int
    resets: int | None


class _Head(NamedTuple):
    taken: int = 0
    boot: int = 0
    resets: int | None = None
    uptime_s: int = 0
    boots_utc_s: dict[int, int] = {}  # noqa: RUF012


def encode(content: object) -> bytes:
    return bytes([FORMAT_VERSION]) + zlib.compress(msgpack.packb(content), 9)


def decode(data: bytes) -> Any:
    """Raises ValueError for what this release cannot read."""
    if data[:1] != bytes([FORMAT_VERSION]):
        raise ValueError(f"its format is not {FORMAT_VERSION}")
    try:
        return msgpack.unpackb(zlib.decompress(data[1:]), strict_map_key=False)
    except zlib.error as error:
        raise ValueError("it is damaged") from error


class _Unreadable(Exception):
    pass


class TelemetryLog:
    def __init__(
        self,
        commander: Commander,
        node_id: int,
        store: Store,
        report: Callable[[str], None] = _LOG.warning,
    ) -> None:
        self._commander, self._node_id, self._store = commander, node_id, store
        self._report = report

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        due_s = loop.time()
        while True:
            # With a full disk a sample is lost, and a request waits for room.
            if loop.time() >= due_s:
                due_s = loop.time() + PERIOD_S
                result = await self._commander.command(
                    self._node_id, _READ_TELEMETRY, timeout_s=_ANSWER_S
                )
                if result.outcome == "done":
                    self._attempt(partial(self._append, result.values))
            self._attempt(self._answer)
            await self._store.changed(due_s - loop.time() + 1e-3)

    def _attempt(self, work: Callable[[], None]) -> None:
        with suppress(StoreFull):
            try:
                work()
            except _Unreadable as error:
                self._restart()
                self._report(f"Cannot read the telemetry log: {error}. It starts afresh.")
                work()

    def _restart(self) -> None:
        # Under a new id, or the ground would take the new samples for ones that it holds.
        with self._store.transaction():
            self._store.forget(_HEAD_NAME)
            self._store.save(_ID_NAME, hashlib.sha256(self._log_id()).digest()[:8])

    def _log_id(self) -> bytes:
        return self._store.load(_ID_NAME) or self._store.salt

    def _head(self) -> _Head:
        data = self._store.load(_HEAD_NAME)
        try:
            return _Head() if data is None else _Head(*decode(data))
        except (ValueError, TypeError) as error:
            raise _Unreadable(error) from error

    def _page(self, page: int) -> list[Any]:
        data = self._store.load(_page_name(page))
        if data is None:
            raise _Unreadable("a page is missing")
        try:
            return list(decode(data))
        except (ValueError, TypeError) as error:
            raise _Unreadable(error) from error

    def _append(self, values: dict[str, Any]) -> None:
        head = self._head()
        resets, uptime_s = values["resets"], values["uptime_s"]
        boot = head.boot + (resets != head.resets or uptime_s < head.uptime_s)
        boots_utc_s = {old: s for old, s in head.boots_utc_s.items() if old > boot - KEPT_BOOTS}
        if values["utc_s"] is not None:
            boots_utc_s[boot] = values["utc_s"] - uptime_s
        page, place = divmod(head.taken, PAGE_SAMPLES)
        samples = self._page(page) if place else []
        head = _Head(head.taken + 1, boot, resets, uptime_s, boots_utc_s)
        with self._store.transaction():
            self._store.save(_page_name(page), encode([*samples, (boot, values)]))
            self._store.save(_HEAD_NAME, encode(head))

    def _answer(self) -> None:
        store = self._store
        requests = store.incoming(REQUEST_PREFIX)
        names = [name for sender, name in requests if sender == GROUND_ID]
        # A reply that a pass cut short is finished first, or a slow link would never finish one.
        answering = names and not store.queued_names(REPLY_PREFIX)
        waiting = [(GROUND_ID, name) for name in names[-1:] if not answering]
        if requests == waiting:
            return
        with store.transaction():
            if answering:
                self._post_reply(names[-1])
            for request in requests:
                if request not in waiting:
                    store.discard(*request)

    def _post_reply(self, request_name: str) -> None:
        try:
            request = Request(*decode(self._store.incoming_data(GROUND_ID, request_name)))
        except (ValueError, TypeError):
            # From another release. The reply's own version then tells the ground so.
            request = Request(b"", 0)
        head = self._head()
        oldest = max(0, (head.taken - 1) // PAGE_SAMPLES + 1 - KEPT_PAGES) * PAGE_SAMPLES
        is_ours = request.log_id == self._log_id() and request.first <= head.taken
        first = max(oldest, request.first if is_ours else 0)
        end = min(head.taken, first + REPLY_SAMPLES)
        pages = range(first // PAGE_SAMPLES, (end - 1) // PAGE_SAMPLES + 1)
        held = [sample for page in pages for sample in self._page(page)]
        samples = held[first % PAGE_SAMPLES :][: end - first]
        boots_utc_s = {b: head.boots_utc_s[b] for b, _ in samples if b in head.boots_utc_s}
        reply = Reply(
            self._log_id(), first, samples, end < head.taken, boots_utc_s, head.boot, head.resets
        )
        name = REPLY_PREFIX + request_name.removeprefix(REQUEST_PREFIX)
        self._store.post([GROUND_ID], name, encode(reply))


def _page_name(page: int) -> str:
    return f"telemetry-page-{page % KEPT_PAGES}"
