"""What a satellite tells the server about its new tiles, in a few hundred bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgpack
from pydantic import Field, NonNegativeInt, TypeAdapter

FORMAT_VERSION = 1
MAX_NAME_CHARACTERS = 64


class Doubt(NamedTuple):
    confidence_percent: Annotated[int, Field(ge=0, le=100)]
    name: Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)]
    label: NonNegativeInt


_WIRE = TypeAdapter(tuple[int, tuple[NonNegativeInt, ...], NonNegativeInt, tuple[Doubt, ...]])


@dataclass(frozen=True)
class Summary:
    #: Tiles of each class, in the task's order.
    counts: tuple[int, ...]
    unreadable: int = 0
    #: The least confident first.
    doubts: tuple[Doubt, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.unreadable or any(self.counts))

    def merged(self, other: "Summary", doubts_kept: int) -> "Summary":
        return Summary(
            tuple(map(sum, zip(self.counts, other.counts, strict=True))),
            self.unreadable + other.unreadable,
            tuple(sorted(self.doubts + other.doubts)[:doubts_kept]),
        )

    def encode(self) -> bytes:
        data: bytes = msgpack.packb((FORMAT_VERSION, self.counts, self.unreadable, self.doubts))
        return data

    @classmethod
    def decode(cls, data: bytes, class_count: int) -> "Summary":
        """Raises ValueError, with the reason, for anything but a summary of so many classes."""
        try:
            fields = msgpack.unpackb(data)
            version = int(fields[0])
            if version == FORMAT_VERSION:
                summary = cls(*_WIRE.validate_python(fields)[1:])
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ValueError("it is malformed") from error
        if version != FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this release reads {FORMAT_VERSION}")
        labels = [doubt.label for doubt in summary.doubts]
        if len(summary.counts) != class_count or max(labels, default=0) >= class_count:
            raise ValueError("it is for other classes")
        return summary

    def as_dict(self, classes: Sequence[str]) -> dict[str, Any]:
        return {
            "tiles": sum(self.counts),
            "counts": dict(zip(classes, self.counts, strict=True)),
            "unreadable": self.unreadable,
            "least_confident": [
                {"name": name, "label": classes[label], "confidence": percent / 100}
                for percent, name, label in self.doubts
            ],
        }

    def text(self, classes: Sequence[str]) -> str:
        if self.is_empty:
            return "none."
        parts = [f"{n} {name}" for name, n in zip(classes, self.counts, strict=True) if n]
        if self.unreadable:
            parts.append(f"{self.unreadable} unreadable")
        doubts = [f"{name} ({classes[label]}, {percent}%)" for percent, name, label in self.doubts]
        return ", ".join(parts) + (f". Least confident: {', '.join(doubts)}." if doubts else ".")
