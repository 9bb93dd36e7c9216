"""Collects chunks, answers polls, and stores an object only when it is whole."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field

from flycube_bus import frames
from flycube_bus.rates import LADDER, least_snr_db, sensitivity_dbm
from flycube_bus.serial_frames import HOME_RATE, REPLY
from flycube_payload.link import objects
from flycube_payload.link.bus_port import BusPort, Heard
from flycube_payload.link.objects import CHUNK_HEAD_BYTES, TRANSFER_BYTES, Holding
from flycube_payload.link.progress import Progress
from flycube_payload.store import KEPT_PARTIALS, Store, StoreFull

MARGIN_DB = 1.5
_IDLE_ANSWER_DUTY = 0.02
_IDLE_ANSWERS = 64
_MAX_UNSAVED_CHUNKS = 2 * frames.BURST_CHUNKS
#: More than a sender's turn, after which a listener that missed its poll is asked again.
_MAX_UNASKED_CHUNKS = 8 * frames.BURST_CHUNKS


def signal_from_snr_dbm(snr_db: float, rate: int) -> float:
    factor, bandwidth_khz = LADDER[rate]
    return sensitivity_dbm(factor, bandwidth_khz) + snr_db - least_snr_db(factor)


def fastest_rate(signal_dbm: float, home_rate: int) -> int:
    """The fastest rate that carries such a signal, and never slower than home."""
    usable = (r for r in range(home_rate) if signal_dbm >= sensitivity_dbm(*LADDER[r]) + MARGIN_DB)
    return next(usable, home_rate)


@dataclass
class _Partial:
    held: set[int]
    #: How many chunks the object has; known once the first has come.
    count: int | None
    unsaved: dict[int, bytes] = field(default_factory=dict)
    base: int = 0
    was_polled: bool = False


class Receiver:
    def __init__(self, port: BusPort, store: Store) -> None:
        self._port = port
        self._store = store
        self._partials: dict[tuple[int, bytes], _Partial] = {}
        self._answers_paid_s = -math.inf
        self._replies: dict[int, asyncio.Future[None]] = {}
        store.on_chunks_dropped = lambda *key: self._partials.pop(key, None)
        port.handlers |= {
            frames.CHUNK: self._on_chunk,
            frames.CHUNK_POLL: self._on_chunk,
            frames.POLL: self._on_poll,
        }

    def progress(self) -> list[Progress]:
        """Of the objects whose first chunk, which has the name and size, is stored."""
        found = []
        for sender, transfer in self._store.partials():
            held = self._store.chunk_positions(sender, transfer)
            first = b"".join(self._store.chunks(sender, transfer, 1))
            if 0 in held and (described := objects.describe(first)):
                name, total = described
                done = min(len(held) * objects.CHUNK_BYTES, total)
                found.append(Progress(sender, False, name, done, total))
        return found

    def _partial(self, sender: int, transfer: bytes) -> _Partial:
        partial = self._partials.pop((sender, transfer), None)
        if partial is None:
            held = set(self._store.chunk_positions(sender, transfer))
            first = b"".join(self._store.chunks(sender, transfer, 1)) if 0 in held else None
            partial = _Partial(held, objects.chunk_count(first) if first else None)
            if len(self._partials) >= KEPT_PARTIALS:
                del self._partials[next(iter(self._partials))]
        self._partials[sender, transfer] = partial
        return partial

    def _on_chunk(self, heard: Heard) -> None:
        if len(heard.body) <= CHUNK_HEAD_BYTES:
            return
        transfer = heard.body[:TRANSFER_BYTES]
        if (heard.sender, transfer) not in self._partials and self._store.receipt(
            heard.sender, transfer
        ):
            if heard.kind == frames.CHUNK_POLL:
                self._answer(heard, None)
            return
        position = int.from_bytes(heard.body[TRANSFER_BYTES:CHUNK_HEAD_BYTES])
        partial = self._partial(heard.sender, transfer)
        if position not in partial.held:
            self._answers_paid_s = -math.inf
            partial.held.add(position)
            partial.unsaved[position] = heard.body[CHUNK_HEAD_BYTES:]
            if position == 0:
                partial.count = objects.chunk_count(partial.unsaved[0])
        if heard.kind == frames.CHUNK_POLL:
            self._answer(heard, None)
        elif heard.to == frames.BROADCAST and not partial.was_polled:
            # Probably meant for others, so not worth the wear on the card.
            if len(partial.unsaved) >= _MAX_UNASKED_CHUNKS:
                del self._partials[heard.sender, transfer]
        elif len(partial.unsaved) >= _MAX_UNSAVED_CHUNKS:
            with suppress(StoreFull):
                self._save(heard.sender, transfer, partial)

    def _on_poll(self, heard: Heard) -> None:
        if len(heard.body) == objects.POLL_BYTES:
            self._answer(heard, heard.body[-1])

    def _is_worth_answering(self, heard: Heard) -> bool:
        """Anyone can replay a poll, so answers are rationed until a new chunk comes."""
        if heard.sender in self._replies and not self._replies[heard.sender].done():
            return False
        now_s = asyncio.get_running_loop().time()
        if now_s < self._answers_paid_s:
            return False
        cost_s = self._port.airtime_of_s(objects.STATUS_HEAD_BYTES) / _IDLE_ANSWER_DUTY
        self._answers_paid_s = max(self._answers_paid_s, now_s - _IDLE_ANSWERS * cost_s) + cost_s
        return True

    def _answer(self, heard: Heard, offered: int | None) -> None:
        """A broadcast is delivered only here, so only to those whom its sender asks."""
        sender, transfer = heard.sender, heard.body[:TRANSFER_BYTES]
        if heard.to == frames.BROADCAST or self._port.state is None:
            return
        if not self._is_worth_answering(heard):
            return
        try:
            digest = self._store.receipt(sender, transfer) or self._assemble(sender, transfer)
        except StoreFull:
            # Silence makes the sender keep the object and try later.
            self._evict(keep=1)
            return
        if digest:
            self._partials.pop((sender, transfer), None)
            self._port.away_with.pop(sender, None)
            self._reply(heard, frames.COMPLETE, digest, HOME_RATE)
            return
        partial = self._partial(sender, transfer)
        holding = Holding.of(partial.held, partial.base)
        partial.base, partial.was_polled = holding.base, True
        rate = self._port.state.home_rate
        if not ((offered or 0) & objects.STAY_HOME or self._port.state.stays_home):
            rate = fastest_rate(signal_from_snr_dbm(heard.snr_db, heard.rate), rate)
        # Bystanders keep off the channel for this many chunks.
        expected = frames.BURST_CHUNKS if offered is None else offered & ~objects.STAY_HOME
        if partial.count or offered is None:
            count = partial.count or max(partial.held, default=0) + 1
            expected = min(expected, max(count - len(partial.held), 1))
        body = objects.pack_status(transfer, rate, expected, holding)
        self._port.away_with[sender] = rate
        self._reply(heard, frames.STATUS, body, rate)

    def _reply(self, heard: Heard, kind: int, body: bytes, listen_rate: int) -> None:
        started = self._port.send(heard.sender, kind, body, REPLY, heard.rate, listen_rate)
        self._replies[heard.sender] = started

    def _assemble(self, sender: int, transfer: bytes) -> bytes | None:
        """Store the object if it is whole, or else its new chunks. Returns its digest."""
        partial = self._partial(sender, transfer)
        whole = partial.count is not None and len(partial.held) >= partial.count
        if not whole or len(partial.unsaved) < len(partial.held):
            self._save(sender, transfer, partial)
        if not whole:
            return None
        if partial.unsaved:
            blob = b"".join(chunk for _, chunk in sorted(partial.unsaved.items()))
        else:
            blob = b"".join(self._store.chunks(sender, transfer, partial.count or 0))
        unpacked = objects.unpack(transfer, blob)
        with self._store.transaction():
            self._store.drop_chunks(sender, transfer)
            if unpacked:
                self._store.accept(sender, *unpacked)
        return unpacked[2] if unpacked else None

    def _save(self, sender: int, transfer: bytes, partial: _Partial) -> None:
        if not partial.unsaved:
            return
        is_new = len(partial.unsaved) == len(partial.held)
        try:
            self._store.add_chunks(sender, transfer, partial.unsaved)
        except StoreFull:
            del self._partials[sender, transfer]
            raise
        partial.unsaved = {}
        if is_new:
            self._evict(keep=KEPT_PARTIALS)

    def _evict(self, keep: int) -> None:
        """Drop the stalest half-received objects. Their senders still hold them."""
        with suppress(StoreFull):
            for sender, transfer in self._store.partials()[keep:]:
                self._store.drop_chunks(sender, transfer)
