"""Sends commands to a bus, the host's own or one across the radio, and hears its beacons."""

import asyncio
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from flycube_bus import dictionary, fields, frames
from flycube_bus.serial_frames import CURRENT_RATE, HOME_RATE, URGENT
from flycube_payload.link.bus_port import BusPort, Heard

_COMMAND = struct.Struct(frames.COMMAND_HEAD)
_RESULT = struct.Struct(frames.RESULT_HEAD)
_BEACON = struct.Struct(frames.BEACON_HEAD)
_ANSWER_S = 0.2
_USUAL_RESULT_BYTES = 64


class Ticket(NamedTuple):
    session: bytes
    number: int

    def __str__(self) -> str:
        return f"{self.session.hex()}{self.number:04x}"

    @classmethod
    def parse(cls, text: str) -> "Ticket":
        session, number = struct.unpack(">6sH", bytes.fromhex(text))
        return cls(session, number)


@dataclass(frozen=True)
class Result:
    """`outcome` is done, scheduled, refused, failed, unsent (it did not run) or unknown."""

    outcome: str
    values: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    #: For the next command, should the board be unable to answer.
    next_ticket: Ticket | None = None

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"next_ticket": self.next_ticket and str(self.next_ticket)}


@dataclass(frozen=True)
class Beacon:
    node_id: int
    call_sign: str
    values: dict[str, Any]
    snr_db: float
    #: False until a command has shown that this session is the live one, and not a recording.
    confirmed: bool


class _Answer(NamedTuple):
    outcome: int
    ticket: Ticket
    reply: bytes


def _named(declared: Sequence[fields.Field], data: bytes) -> dict[str, Any]:
    values = fields.unpack(declared, data)
    return {item.name: value for item, value in zip(declared, values, strict=False)}


class Commander:
    def __init__(self, port: BusPort, random: Random) -> None:
        self._port = port
        self._random = random
        #: Held from asking a board for a ticket until that ticket is spent.
        self.turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._pending: dict[tuple[int, bytes], asyncio.Future[_Answer]] = {}
        self._live_sessions: dict[int, bytes] = {}
        #: The latest (resets, uptime) heard of each session, in the order first heard.
        self._beacon_marks: dict[int, dict[bytes, tuple[int, int]]] = defaultdict(dict)
        #: Append an extension's SENSORS to read them too.
        self.telemetry = list(dictionary.TELEMETRY)
        self.on_beacon: Callable[[Beacon], None] | None = None
        port.handlers |= {frames.RESULT: self._on_result, frames.BEACON: self._on_beacon}

    @property
    def port(self) -> BusPort:
        return self._port

    async def command(
        self,
        node_id: int,
        command: fields.Command,
        args: Sequence[Any] = (),
        at_utc_s: int = 0,
        timeout_s: float = 30.0,
        ticket: Ticket | None = None,
    ) -> Result:
        """Run a command at most once. Without `ticket`, ask the board for one first."""
        packed_args = command.pack_args(args)
        result = Result("unsent", reason="no answer")
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), self.turns[node_id]:
                await self._port.ready()
                if ticket is None:
                    ticket = await self.next_ticket(node_id)
                while True:
                    following = Ticket(ticket.session, ticket.number + 1)
                    result = Result("unknown", reason="no answer", next_ticket=following)
                    answer = await self._ask(node_id, ticket, at_utc_s, command.opcode, packed_args)
                    if answer.outcome != frames.TAKEN:
                        return self._result(command, answer)
                    # Another commander spent the ticket, so ours cannot have run.
                    ticket = answer.ticket
        return result

    async def next_ticket(self, node_id: int) -> Ticket:
        """Runs nothing, and waits for ever unless the board is in reach and shares our key."""
        return (await self._ask(node_id, Ticket(bytes(6), 0), 0, 0, b"")).ticket

    def mac(self, message: memoryview) -> bytes:
        """The code of `message` under the key that commands are sealed with."""
        return self._port.key.mac(message)

    def new_request(self) -> bytes:
        return self._random.randbytes(4)

    def new_nonce(self) -> bytes:
        return self._random.randbytes(16)

    async def spend(
        self,
        node_id: int,
        command: fields.Command,
        args: Sequence[Any],
        at_utc_s: int,
        ticket: Ticket,
        request: bytes,
    ) -> Result:
        """Repeat one frame until it is answered, for a caller that keeps tickets on disk.

        Calls with the same ticket and request run the command at most once between them.
        """
        packed_args = command.pack_args(args)
        answer = await self._ask(node_id, ticket, at_utc_s, command.opcode, packed_args, request)
        if answer.outcome == frames.TAKEN:
            return Result("unsent", reason="another command spent its ticket")
        return self._result(command, answer)

    def _result(self, command: fields.Command, answer: _Answer) -> Result:
        if answer.outcome == frames.STALE:
            # Sending it again could run it twice: it may have run just before the reset.
            return Result("unknown", reason="the ticket is stale; the board may have reset")
        outcome = frames.OUTCOMES[answer.outcome]
        if answer.outcome != frames.DONE:
            reason = answer.reply.decode(errors="replace")
            return Result(outcome, reason=reason, next_ticket=answer.ticket)
        declared = self.telemetry if command.name == "telemetry" else command.reply
        return Result(outcome, _named(declared, answer.reply), next_ticket=answer.ticket)

    async def _ask(
        self,
        node_id: int,
        ticket: Ticket,
        at_utc_s: int,
        opcode: int,
        args: bytes,
        request: bytes = b"",
    ) -> _Answer:
        """Repeat one frame until it is answered."""
        request = request or self.new_request()
        body = _COMMAND.pack(*ticket, request, at_utc_s, opcode) + args
        answer: asyncio.Future[_Answer] = asyncio.get_running_loop().create_future()
        self._pending[node_id, request] = answer
        try:
            while not answer.done():
                await self._port.ready()
                rate = CURRENT_RATE if node_id in self._port.away_with else HOME_RATE
                await self._port.send(node_id, frames.COMMAND, body, URGENT, rate)
                wait_s = sum(map(self._port.airtime_of_s, (len(body), _USUAL_RESULT_BYTES)))
                wait_s += self._port.turnaround_s() + _ANSWER_S * self._random.uniform(1, 3)
                await asyncio.wait([answer], timeout=wait_s)
            return answer.result()
        finally:
            del self._pending[node_id, request]

    def _on_result(self, heard: Heard) -> None:
        if len(heard.body) < _RESULT.size:
            return
        request, outcome, session, number = _RESULT.unpack_from(heard.body)
        answer = self._pending.get((heard.sender, request))
        if answer and not answer.done() and outcome < len(frames.OUTCOMES):
            self._live_sessions[heard.sender] = session
            answer.set_result(_Answer(outcome, Ticket(session, number), heard.body[_RESULT.size :]))

    def _on_beacon(self, heard: Heard) -> None:
        values = _named(self.telemetry, heard.body[_BEACON.size :])
        if self.on_beacon is None or None in (values.get("resets"), values.get("uptime_s")):
            return
        call_sign, session = _BEACON.unpack_from(heard.body)
        marks = self._beacon_marks[heard.sender]
        resets, uptime_s = marks.get(session, (values["resets"], -1))
        # A session spans resets only during a transmit inhibit.
        later_boot = 0 < (values["resets"] - resets) % 255 < 128
        if not later_boot and (values["resets"] != resets or values["uptime_s"] <= uptime_s):
            return
        marks[session] = (values["resets"], values["uptime_s"])
        confirmed = self._live_sessions.get(heard.sender) == session
        name = call_sign.rstrip(b"\0").decode(errors="replace")
        self.on_beacon(Beacon(heard.sender, name, values, heard.snr_db, confirmed))
