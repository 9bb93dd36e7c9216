"""Carries a new key from host to host, and keeps a host on the key that its board accepts.

An offer is one frame, and not an object: a store lies in a run's folder, and a ground tool with a
store of its own would acknowledge, and lose, what the satellite owes the station.
"""

import asyncio
import math
import struct
from contextlib import suppress

from flycube_bus import frames, update_commands
from flycube_bus.serial_frames import REPLY, URGENT
from flycube_payload.link.bus_port import Heard
from flycube_payload.link.commander import Commander
from flycube_payload.link.key_ring import KeyRing
from flycube_payload.link.keys import Key

#: Frame kinds that only hosts read. A board relays them like any other.
KEY_OFFER, KEY_ANSWER = frames.VERSION << 4 | 9, frames.VERSION << 4 | 10
FORMAT_VERSION = 1
#: How long a host, while it runs, keeps a key that its board has not come to use.
OFFER_LIFE_S = 30 * 86400.0
#: Format, nonce and masked key. The answer is the nonce, then why the key was not kept, if so.
_OFFER = struct.Struct(">B16s16s")
_NONCE_BYTES = 16
_MAX_REASON_BYTES = 100
_CHECK_S = 10.0
_PROBE_S = 2.0
_REPEAT_S = 2.0
#: Anyone can replay an offer, so answers may take only this share of the time.
_ANSWER_DUTY = 0.02


def reason_in(answer: bytes) -> str:
    return answer[_NONCE_BYTES:].decode(errors="replace")


async def offer_key(commander: Commander, node_id: int, key: Key) -> str:
    """Repeats until that node's host answers: "" once the key is on its disk, or else why not."""
    port, nonce = commander.port, commander.new_nonce()
    hidden = update_commands.masked(key.reveal(), nonce, commander.mac)
    body = _OFFER.pack(FORMAT_VERSION, nonce, hidden)
    answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def on_answer(heard: Heard) -> None:
        if heard.sender == node_id and heard.body.startswith(nonce) and not answer.done():
            answer.set_result(reason_in(heard.body))

    port.handlers[KEY_ANSWER] = on_answer
    try:
        while not answer.done():
            await port.ready()
            await port.send(node_id, KEY_OFFER, body, URGENT)
            wait_s = 2 * port.airtime_of_s(len(body)) + port.turnaround_s() + _REPEAT_S
            await asyncio.wait([answer], timeout=wait_s)
        return answer.result()
    finally:
        del port.handlers[KEY_ANSWER]


class KeyKeeper:
    def __init__(self, commander: Commander, node_id: int, ring: KeyRing) -> None:
        self._commander, self._node_id, self._ring = commander, node_id, ring
        self._port = commander.port
        self._offered_s = asyncio.get_running_loop().time()
        self._quiet_until_s = -math.inf

    async def find_key(self) -> None:
        """Wait until the board answers, and leave the port on the key that it answered to."""
        while True:
            keys = self._ring.candidates()
            for key in sorted(keys, key=lambda key: key != self._port.key):
                await self._port.ready()
                self._port.key = key
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PROBE_S if len(keys) > 1 else None):
                        await self._commander.next_ticket(self._node_id)
                    return

    async def run(self) -> None:
        """Take offers, and follow the board through a trial, a rollback or a confirmation."""
        self._port.handlers[KEY_OFFER] = self._on_offer
        while True:
            if len(self._ring.candidates()) > 1:
                await self.find_key()
                # A spare key does no harm, and the next round tries again.
                with suppress(OSError):
                    await self._drop_spares()
            await asyncio.sleep(_CHECK_S)

    async def _drop_spares(self) -> None:
        ring, key = self._ring, self._port.key
        if key != ring.confirmed:
            result = await self._commander.command(
                self._node_id, update_commands.STATUS, timeout_s=_CHECK_S
            )
            # An offer that came meanwhile has settled the ring, and must stay in it.
            if result.values.get("state") in ("confirmed", "open") and key != ring.confirmed:
                ring.keep_only(key)
        elif ring.offered and asyncio.get_running_loop().time() > self._offered_s + OFFER_LIFE_S:
            ring.keep_only(key)

    def _on_offer(self, heard: Heard) -> None:
        now_s = asyncio.get_running_loop().time()
        if heard.to != self._node_id or len(heard.body) < _OFFER.size:
            return
        if now_s < self._quiet_until_s:
            return
        version, nonce, hidden = _OFFER.unpack_from(heard.body)
        reason = ""
        if version != FORMAT_VERSION:
            reason = f"it reads only offers of format {FORMAT_VERSION}"
        else:
            new = Key(update_commands.masked(hidden, nonce, self._commander.mac))
            try:
                self._ring.offer(self._port.key, new)
                self._offered_s = now_s
            except OSError as error:
                reason = f"it cannot write to its keys folder ({error.strerror})"
        body = nonce + reason.encode()[:_MAX_REASON_BYTES]
        self._quiet_until_s = now_s + self._port.airtime_of_s(len(body)) / _ANSWER_DUTY
        self._port.send(heard.sender, KEY_ANSWER, body, REPLY)
