"""How far one object has come, for an operator's eyes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    peer: int
    is_outgoing: bool
    name: str
    #: Both count the object's envelope too.
    done_bytes: int
    total_bytes: int
