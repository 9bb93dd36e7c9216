"""The USB data port: whole messages in and out, never waiting for the host."""

import struct

from flycube_bus import serial_frames
from flycube_bus.serial_frames import HEAD_SIZE, MAX_SIZE, OVERHEAD, STALL_MS, Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class HostPort:
    def __init__(self, port: "Any") -> None:
        """`port` is usb_cdc.data, which is None until a hard reset has run boot.py."""
        self.port = port
        if port is not None:
            port.timeout = 0
            port.write_timeout = 0
        self.parser = Parser()
        self._out = memoryview(bytearray(4 * MAX_SIZE))
        self.unsent = 0
        self._moved_ms = 0

    def read(self, now_ms: int) -> "memoryview | None":
        """The next message's body. Its type is `parser.kind`."""
        parser = self.parser
        waiting = self.port is not None and self.port.in_waiting
        if not waiting and not parser.holds_part():
            return None
        if waiting:
            # Bytes that sat in the USB buffer are not a stall.
            parser.filled(0, now_ms)
        body = parser.take(now_ms)
        if body is None and waiting:
            parser.filled(self.port.readinto(parser.space()) or 0, now_ms)
            body = parser.take(now_ms)
        return body

    def send(
        self, kind: int, head: str, values: "tuple[int, ...]", tail: "memoryview | bytes"
    ) -> bool:
        """Queue a message. False if the host is so far behind that it was dropped."""
        head_end = HEAD_SIZE + struct.calcsize(head)
        body_size = head_end - HEAD_SIZE + len(tail)
        if self.unsent + body_size + OVERHEAD > len(self._out):
            return False
        message = self._out[self.unsent :]
        struct.pack_into(head, message, HEAD_SIZE, *values)
        message[head_end : head_end + len(tail)] = tail
        self.unsent += serial_frames.wrap(message, kind, body_size)
        return True

    def flush(self, now_ms: int, due_ms: int) -> int:
        """Write what fits. Returns `due_ms`, or an earlier time if the port needs one."""
        if self.unsent:
            connected = self.port is not None and self.port.connected
            written = self.port.write(self._out[: self.unsent]) or 0 if connected else self.unsent
            if written:
                self._moved_ms = now_ms
                self.unsent -= written
                self._out[: self.unsent] = self._out[written : written + self.unsent]
            if self.unsent:
                # A host that has stopped reading is not worth waking for so often.
                return min(due_ms, now_ms + (2 if now_ms - self._moved_ms < STALL_MS else 500))
        return min(due_ms, now_ms + STALL_MS) if self.parser.holds_part() else due_ms
