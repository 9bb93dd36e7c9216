"""`flycube frames`: radio frames as lines that a person can read."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flycube_bus import dictionary, fields, frames
from flycube_hil.capture import Captured, read_capture
from flycube_payload.link import key_change, objects
from flycube_payload.link.commander import Ticket
from flycube_payload.link.keys import Key, read_key
from flycube_payload.link.objects import CHUNK_HEAD_BYTES, TRANSFER_BYTES

_COMMANDS = {command.opcode: command for command in dictionary.COMMANDS}


def _split(head: str, body: bytes) -> tuple[tuple[Any, ...], bytes]:
    return struct.unpack_from(head, body), body[struct.calcsize(head) :]


def _values(declared: Sequence[fields.Field], data: bytes) -> str:
    pairs = zip(declared, fields.unpack(declared, data), strict=False)
    return " ".join(f"{field.name}={value}" for field, value in pairs)


def _command(body: bytes) -> str:
    (session, number, request, at_s, opcode), args = _split(frames.COMMAND_HEAD, body)
    if command := _COMMANDS.get(opcode):
        what = f"{command.name} {_values(command.args, args)}"
    else:
        what = f"opcode {opcode} {args.hex()}" if opcode else "asks for a ticket"
    when = f" at_utc_s={at_s}" if at_s else ""
    return f"request={request.hex()} ticket={Ticket(session, number)}{when} {what}"


def _result(body: bytes) -> str:
    (request, outcome, session, number), reply = _split(frames.RESULT_HEAD, body)
    text = reply.hex() if outcome == frames.DONE or not reply else repr(reply)[1:]
    ticket = Ticket(session, number)
    return f"request={request.hex()} next_ticket={ticket} {frames.OUTCOMES[outcome]} {text}"


def _beacon(body: bytes) -> str:
    (call_sign, session), telemetry = _split(frames.BEACON_HEAD, body)
    name = fields.Field("call_sign", f"{len(call_sign)}s").unpack(call_sign, 0)
    return f"{name} session={session.hex()} {_values(dictionary.TELEMETRY, telemetry)}"


def _transfer(body: bytes) -> str:
    return f"transfer={body[:TRANSFER_BYTES].hex()}"


def _chunk(body: bytes) -> str:
    position = int.from_bytes(body[TRANSFER_BYTES:CHUNK_HEAD_BYTES])
    data = body[CHUNK_HEAD_BYTES:]
    count = f" of {objects.chunk_count(data)}" if position == 0 else ""
    return f"{_transfer(body)} position={position}{count} bytes={len(data)}"


def _poll(body: bytes) -> str:
    offer = body[TRANSFER_BYTES]
    stay = " stay_home" if offer & objects.STAY_HOME else ""
    return f"{_transfer(body)} offer={offer & ~objects.STAY_HOME}{stay}"


def _status(body: bytes) -> str:
    rate, holding = objects.unpack_status(body)
    above = [holding.base + n for n in range(holding.above.bit_length())]
    held = [position for position in above if position in holding]
    return f"{_transfer(body)} rate={dictionary.RATE_NAMES[rate]} base={holding.base} also={held}"


_KINDS: dict[int, tuple[str, Callable[[bytes], str]]] = {
    frames.COMMAND: ("COMMAND", _command),
    frames.RESULT: ("RESULT", _result),
    frames.BEACON: ("BEACON", _beacon),
    frames.CHUNK: ("CHUNK", _chunk),
    frames.CHUNK_POLL: ("CHUNK_POLL", _chunk),
    frames.POLL: ("POLL", _poll),
    frames.STATUS: ("STATUS", _status),
    frames.COMPLETE: ("COMPLETE", _transfer),
    key_change.KEY_OFFER: ("KEY_OFFER", lambda body: ""),
    key_change.KEY_ANSWER: ("KEY_ANSWER", lambda body: key_change.reason_in(body) or "stored"),
}


def describe_frame(frame: bytes) -> str:
    with suppress(struct.error, LookupError):
        if len(frame) >= frames.MIN_SIZE:
            to, sender, kind = frame[: frames.HEADER_SIZE]
            name, describe = _KINDS[kind]
            text = describe(frame[frames.HEADER_SIZE : -frames.TAG_SIZE]).rstrip()
            return f"{sender:>3} > {'all' if to == frames.BROADCAST else to:<3} {name:<10} {text}"
    return f"undecodable {frame.hex()}"


def _line(captured: Captured, key: Key | None) -> str:
    line = f"{captured.time_s:9.3f} {describe_frame(captured.frame)}"
    if key and not frames.is_authentic(memoryview(captured.frame), key.mac):
        line += " [wrong tag]"
    return line + (" [recording]" if captured.is_recording else "")


def capture_lines(path: Path, keys: Path | None) -> list[str]:
    key = read_key(keys) if keys else None
    about, captured = read_capture(path)
    tags = "" if key else "; tags not checked"
    return [f"# {about}; {len(captured)} frames{tags}", *(_line(item, key) for item in captured)]
