"""The types in which commands and telemetry are declared, and their one codec."""

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# The top value of each type is kept to mean "no reading".
_LIMITS = {"B": (0, 255), "H": (0, 65535), "I": (0, 0xFFFFFFFF), "h": (-32768, 32767)}


class Field:
    """An integer of struct type B, H, I or h, one of `choices`, or text such as "10s"."""

    # An instance holds only what differs from these: each attribute takes heap in every field.
    low = 0
    choices: "Sequence[str]" = ()

    def __init__(
        self,
        name: str,
        code: str = "B",
        low: "int | None" = None,
        high: "int | None" = None,
        choices: "Sequence[str]" = (),
    ) -> None:
        self.name = name
        self.code = ">" + code
        self.size = struct.calcsize(self.code)
        if choices:
            self.choices = choices
        if low is None:
            low = _LIMITS.get(code, (0, 1))[0]
        if low:
            self.low = low
        self.high = len(choices) - 1 if choices else self.missing - 1 if high is None else high

    @property
    def is_text(self) -> bool:
        return self.code[1:] not in _LIMITS

    @property
    def missing(self) -> int:
        return _LIMITS.get(self.code[1:], (0, 1))[1]

    def allowed(self) -> str:
        if self.is_text:
            return "text of at most %d bytes" % self.size
        return " or ".join(self.choices) or "%d to %d" % (self.low, self.high)

    def check(self, value: "Any") -> None:
        if self.is_text:
            fits = isinstance(value, str) and len(value.encode()) <= self.size
        elif self.choices:
            fits = value in self.choices
        else:
            fits = isinstance(value, int) and self.low <= value <= self.high
        if not fits:
            raise ValueError("%s must be %s" % (self.name, self.allowed()))

    def pack(self, value: "Any") -> bytes:
        """A reading past the range saturates, so that one wild sensor cannot stop telemetry."""
        if self.is_text:
            return struct.pack(self.code, (value or "").encode())
        if value is None:
            value = self.missing
        elif self.choices:
            value = self.choices.index(value)
        else:
            value = min(max(int(value), self.low), self.high)
        return struct.pack(self.code, value)

    def unpack(self, data: "bytes | memoryview", offset: int) -> "Any":
        value = struct.unpack_from(self.code, data, offset)[0]
        if self.is_text:
            return "".join([chr(byte) if 32 <= byte < 127 else "?" for byte in value if byte])
        if value == self.missing:
            return None
        return self.choices[value] if 0 <= value < len(self.choices) else value


def pack(fields: "Sequence[Field]", values: "Sequence[Any]") -> bytes:
    return b"".join([fields[i].pack(values[i]) for i in range(len(fields))])


def unpack(fields: "Sequence[Field]", data: "bytes | memoryview") -> "list[Any]":
    """The values of as many of the fields as `data` holds."""
    values = []
    offset = 0
    for field in fields:
        if offset + field.size > len(data):
            break
        values.append(field.unpack(data, offset))
        offset += field.size
    return values


class Command:
    def __init__(
        self,
        opcode: int,
        name: str,
        summary: str,
        args: "Sequence[Field]" = (),
        reply: "Sequence[Field]" = (),
        hazardous: bool = False,
    ) -> None:
        self.opcode = opcode
        self.name = name
        self.summary = summary
        self.args = args
        self.reply = reply
        self.hazardous = hazardous

    def pack_args(self, values: "Sequence[Any]") -> bytes:
        self._check(values)
        return pack(self.args, values)

    def unpack_args(self, data: "bytes | memoryview") -> "list[Any]":
        if len(data) != sum([field.size for field in self.args]):
            raise ValueError("wrong size of arguments")
        values = unpack(self.args, data)
        self._check(values)
        return values

    def _check(self, values: "Sequence[Any]") -> None:
        if len(values) != len(self.args):
            raise ValueError("%s takes %d arguments" % (self.name, len(self.args)))
        for i in range(len(values)):
            self.args[i].check(values[i])


class Refusal(Exception):
    """Raised by a handler that has done nothing. The text goes to the operator."""
