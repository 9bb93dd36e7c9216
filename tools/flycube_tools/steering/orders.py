"""What the desk and the agents say to each other. Each is one object on the link."""

from collections.abc import Iterator
from typing import Literal, Self

import msgpack
from pydantic import BaseModel, Field

from flycube_payload.errors import InputError
from flycube_payload.store import Store
from flycube_tools.steering.fitting import Settings

FORMAT_VERSION = 1
ORDERS = "order/"
REPORTS = "report/"
MAX_TROUBLE_CHARACTERS = 300

Action = Literal["check", "run", "pause", "stop", "adopt"]
#: The orders that ask a satellite to take a mission on.
WHOLE_MISSION = ("check", "run")


class Packed(BaseModel):
    """Goes on the air or into a store, behind its format's version."""

    def pack(self) -> bytes:
        packed: bytes = msgpack.packb([FORMAT_VERSION, self.model_dump(exclude_defaults=True)])
        return packed

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        try:
            version, fields = msgpack.unpackb(data)
            if version == FORMAT_VERSION:
                return cls.model_validate(fields)
        except (ValueError, TypeError):
            raise InputError(f"The {cls.__name__.lower()} is malformed.") from None
        raise InputError(
            f"The {cls.__name__.lower()} has format {version!r:.20}; "
            f"this release reads {FORMAT_VERSION}."
        )

    @classmethod
    def restore(cls, store: Store, name: str) -> Self | None:
        data = store.load(name)
        return None if data is None else cls.unpack(data)


class Order(Packed):
    """Whole in itself, so that only the latest need arrive."""

    serial: int
    #: Starts the mission's names in every store.
    key: str = Field(pattern=r"^[0-9a-f]{8}$")
    action: Action
    settings: Settings = {}
    #: To adopt: the tensors, as safetensors.
    model: bytes = b""

    @property
    def name(self) -> str:
        return f"{ORDERS}{self.key}/{self.action}/{self.serial:x}"

    def result_replaces(self, in_use: "Order | None") -> bool:
        """A mission's final model yields to one that the operator chose while it ran."""
        return in_use is None or (in_use.key != self.key and in_use.serial < self.serial)


class Report(Packed):
    #: Empty if the order could not be read.
    key: str = ""
    action: Action = "check"
    #: Why the satellite cannot do as ordered.
    trouble: str = Field(default="", max_length=MAX_TROUBLE_CHARACTERS)


def held(store: Store, prefix: str) -> Iterator[tuple[int, str, bytes]]:
    """Sender, name and data, until none is left. The caller discards each."""
    while found := store.incoming(prefix):
        yield *found[0], store.incoming_data(*found[0])


def reason_of(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return text[:MAX_TROUBLE_CHARACTERS]
