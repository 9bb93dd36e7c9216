"""Runs each authentic command at most once, now or at its time.

A command names a ticket: this boot's random session and a number that only rises. A
recorded command is therefore useless after it has run, after a reset, and on any other
board, and nothing need be written to nvm for that.
"""

import os
import struct

from flycube_bus import fields, frames
from flycube_bus.fields import Refusal
from flycube_bus.memory import MAX_TIMED, MAX_TIMED_ARGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flycube_bus.clock import Clock
    from flycube_bus.fields import Command
    from flycube_bus.memory import Memory

_HEAD_SIZE = struct.calcsize(frames.COMMAND_HEAD)
_KEPT_RESULTS = 4
_LAST_TICKET = 0xFFFF - 2 * frames.TICKET_WINDOW
#: A jammed command can be recorded and sent later, but only for this long.
_TICKET_LIFE_MS = 300000
_MAX_LATE_S = 86400
_UPDATE_OPCODES = range(16, 32)


class Tickets:
    """A session and its next ticket. `Memory` has the same two fields, for the radio's."""

    session = b""
    ticket = 0


def _start_session(tickets: "Tickets | Memory") -> None:
    tickets.session = os.urandom(6)
    tickets.ticket = 0


class Dispatcher:
    def __init__(
        self, clock: "Clock", memory: "Memory", log_fault: "Callable[[str, str], None]"
    ) -> None:
        self._clock = clock
        self._memory = memory
        self._log_fault = log_fault
        self._handlers: dict[int, tuple[Command, Callable[..., Any]]] = {}
        #: (session, ticket, request, outcome, reply), to answer a repeat without running it.
        self._results: list[tuple[bytes, int, bytes, int, bytes]] = []
        #: Whether the last command handled was new, and so proves that its sender is there.
        self.was_fresh = False
        #: Adds the update commands, which take too much heap to load before they are wanted.
        self.load_updater: Callable[[], None] | None = None
        self._ticket_ends_ms: int | None = None
        # The Pi has its own, or it could spend the ticket that the ground keeps for a silent board.
        self._usb_tickets = Tickets()
        _start_session(self._usb_tickets)
        if not memory.inhibit_min:
            _start_session(memory)

    def add(self, command: "Command", handler: "Callable[..., Any]") -> None:
        if command.opcode in self._handlers:
            raise ValueError("opcode %d is taken" % command.opcode)
        # Only the ground shows it.
        command.summary = ""
        self._handlers[command.opcode] = (command, handler)

    def handle(self, body: memoryview, by_radio: bool) -> "bytes | None":
        """The body of the RESULT for a COMMAND's body."""
        self.was_fresh = False
        if len(body) < _HEAD_SIZE:
            return None
        session, ticket, request, at_s, opcode = struct.unpack_from(frames.COMMAND_HEAD, body, 0)
        tickets = self._memory if by_radio else self._usb_tickets
        if by_radio:
            self._expire_tickets()
        outcome, reply = frames.STALE, b""
        if session == tickets.session and 0 <= ticket - tickets.ticket < frames.TICKET_WINDOW:
            self.was_fresh = True
            tickets.ticket = ticket + 1
            silent = by_radio and self._memory.inhibit_min
            # A silent board could not announce a new session, so it uses up the spare tickets.
            if tickets.ticket > (0xFFFF if silent else _LAST_TICKET):
                _start_session(tickets)
            if silent:
                # This session outlives a reset, so the ticket must be spent for good first.
                self._memory.save()
            outcome, reply = self._run(opcode, bytes(body[_HEAD_SIZE:]), at_s)
            self._results.append((session, ticket, request, outcome, reply))
            if len(self._results) > _KEPT_RESULTS:
                self._results.pop(0)
        else:
            for kept in self._results:
                if kept[0] == session and kept[1] == ticket:
                    outcome, reply = kept[3:] if kept[2] == request else (frames.TAKEN, b"")
        if by_radio and self.was_fresh:
            self._ticket_ends_ms = None
        elif by_radio and self._ticket_ends_ms is None:
            self._ticket_ends_ms = self._clock.ms + _TICKET_LIFE_MS
        head = struct.pack(frames.RESULT_HEAD, request, outcome, tickets.session, tickets.ticket)
        return head + reply

    def _expire_tickets(self) -> None:
        memory = self._memory
        if self._ticket_ends_ms is None or self._clock.ms < self._ticket_ends_ms:
            return
        # A silent board's ticket is the ground's only way to reach it.
        if not memory.inhibit_min:
            self._ticket_ends_ms = None
            memory.ticket += frames.TICKET_WINDOW
            if memory.ticket > _LAST_TICKET:
                _start_session(memory)

    def _run(self, opcode: int, args: bytes, at_s: int) -> "tuple[int, bytes]":
        if opcode in _UPDATE_OPCODES and at_s:
            return frames.REFUSED, b"an update cannot be timed"
        if opcode in _UPDATE_OPCODES and self.load_updater:
            try:
                self.load_updater()
            except Exception as error:
                return frames.FAILED, repr(error).encode()[:100]
            self.load_updater = None
        if opcode not in self._handlers:
            return frames.REFUSED, b"unknown opcode"
        command, handler = self._handlers[opcode]
        try:
            values = command.unpack_args(args)
        except ValueError as error:
            return frames.REFUSED, str(error).encode()[:100]
        if at_s and command.name == "tx_inhibit":
            # By then the ground would hold no ticket with which to end it.
            return frames.REFUSED, b"tx_inhibit cannot be timed"
        if at_s:
            return self._schedule(at_s, opcode, args)
        try:
            return frames.DONE, fields.pack(command.reply, handler(*values) or ())
        except Refusal as refusal:
            return frames.REFUSED, str(refusal).encode()[:100]
        except Exception as error:
            self._log_fault("exception", repr(error))
            return frames.FAILED, repr(error).encode()[:100]

    def _schedule(self, at_s: int, opcode: int, args: bytes) -> "tuple[int, bytes]":
        timed = self._memory.timed
        if len(timed) >= MAX_TIMED or len(args) > MAX_TIMED_ARGS:
            return frames.REFUSED, b"no room for a timed command"
        # After those of the same second, so that they run in the order sent.
        timed.insert(len([entry for entry in timed if entry[0] <= at_s]), (at_s, opcode, args))
        self._memory.save()
        return frames.SCHEDULED, b""

    def run_timed(self) -> "int | None":
        """Run the next timed command if it is due. Returns the seconds until one is."""
        utc_s = self._clock.utc_s()
        timed = self._memory.timed
        if utc_s is None or not timed:
            return None
        if timed[0][0] > utc_s:
            return timed[0][0] - utc_s
        at_s, opcode, args = timed.pop(0)
        # Forgotten before it runs: a reset may lose a command, but cannot repeat one.
        self._memory.save()
        if utc_s - at_s > _MAX_LATE_S:
            self._log_fault("timed_command", "%d expired" % opcode)
        else:
            outcome, reply = self._run(opcode, args, 0)
            if outcome != frames.DONE:
                self._log_fault("timed_command", "%d %s" % (opcode, reply.decode()))
        return 0
