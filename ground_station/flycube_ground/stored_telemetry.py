"""Fetches the telemetry that a payload logged out of contact, and files it in the archive."""

from collections.abc import Callable
from contextlib import suppress

from flycube_ground.archive import Archive
from flycube_payload.store import Store, StoreFull
from flycube_payload.telemetry_log import (
    REPLY_PREFIX,
    REQUEST_PREFIX,
    Reply,
    Request,
    decode,
    encode,
)

_COUNT_NAME = "telemetry-requests-made"
_RETRY_FULL_S = 30.0
#: A sample later than the station's clock by more than this was dated by a wrong one.
_CLOCK_SLACK_S = 60.0


class StoredTelemetry:
    def __init__(self, store: Store, archive: Archive, utc_s: Callable[[], float]) -> None:
        self._store, self._archive, self._utc_s = store, archive, utc_s

    def request(self, node_id: int) -> None:
        """Ask for what is lacking, in place of any request that has not got through."""
        store = self._store
        # With a full disk the next pass asks instead.
        with suppress(StoreFull), store.transaction():
            for name in store.queued_names(REQUEST_PREFIX):
                store.settle(name, [node_id])
            # A store drops a name that it has been sent before, even by another station.
            count = int(store.load(_COUNT_NAME) or 0) + 1
            store.save(_COUNT_NAME, b"%d" % count)
            wanted = store.load(_wanted_name(node_id)) or encode(Request(b"", 0))
            store.post([node_id], f"{REQUEST_PREFIX}{store.salt.hex()}-{count}", wanted)

    async def run(self) -> None:
        while True:
            with suppress(StoreFull):
                for node_id, name in self._store.incoming(REPLY_PREFIX):
                    self._take(node_id, name)
            waiting = self._store.incoming(REPLY_PREFIX)
            await self._store.changed(_RETRY_FULL_S if waiting else None)

    def _take(self, node_id: int, name: str) -> None:
        try:
            reply = Reply(*decode(self._store.incoming_data(node_id, name)))
        except (ValueError, TypeError) as error:
            self._note(node_id, f"Cannot read stored telemetry: {error}")
            self._store.discard(node_id, name)
            return
        # The archive first: after a kill between the two, the reply is filed again harmlessly.
        dealt_with = self._file(node_id, reply)
        with self._store.transaction():
            wanted = Request(reply.log_id, reply.first + dealt_with)
            self._store.save(_wanted_name(node_id), encode(wanted))
            self._store.discard(node_id, name)
            if reply.more and dealt_with == len(reply.samples):
                self.request(node_id)

    def _file(self, node_id: int, reply: Reply) -> int:
        """Returns how many of the samples need not be asked for again."""
        boots_utc_s = self._heard_boot_utc_s(node_id, reply) | reply.boots_utc_s
        now_s, dated, dropped = self._utc_s(), [], 0
        with self._archive.batch():
            for boot, values in reply.samples:
                utc_s = values["utc_s"]
                if utc_s is None and boot in boots_utc_s:
                    utc_s = boots_utc_s[boot] + values["uptime_s"]
                if utc_s is None and boot == reply.boot:
                    break  # A later pass can still date this boot.
                if utc_s is None or utc_s > now_s + _CLOCK_SLACK_S:
                    dropped += 1
                else:
                    dated.append((min(utc_s, now_s), node_id, values))
            self._archive.add_many((), dated)
            if dated or dropped:
                lost = f"; dropped {dropped} of unknown time" if dropped else ""
                self._note(node_id, f"Filed {len(dated)} stored samples{lost}")
        return len(dated) + dropped

    def _heard_boot_utc_s(self, node_id: int, reply: Reply) -> dict[int, int]:
        """Live telemetry dates the present boot, even if the board's clock has not been set."""
        readings = self._archive.latest().get(node_id, {})
        resets, uptime = readings.get("resets"), readings.get("uptime_s")
        if resets and uptime and resets.value == reply.resets and isinstance(uptime.value, int):
            return {reply.boot: int(uptime.utc_s) - uptime.value}
        return {}

    def _note(self, node_id: int, text: str) -> None:
        self._archive.add_event(self._utc_s(), node_id, "telemetry", text)


def _wanted_name(node_id: int) -> str:
    return f"telemetry-wanted-{node_id}"
