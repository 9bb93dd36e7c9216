"""What the exchange needs to know of the things that it adds up."""

from typing import Protocol


class Summand(Protocol):
    """One satellite's part in one round. A sum may be begun again, with other terms."""

    @property
    def message_bytes(self) -> int:
        """About how long a sum is. Every node must give the same figure."""

    async def prepare(self, window_s: float) -> None:
        """Compute this satellite's own term. Planes are out of touch until that mission time."""

    async def begin(self) -> None:
        """Start a sum from the own term."""

    async def add(self, data: bytes) -> None:
        """Add another satellite's sum, or raise DecodingFailure and change nothing."""

    async def encode(self) -> bytes:
        """The sum, for the next satellite to add."""

    async def conclude(self) -> bytes:
        """The round's result, from a sum that is complete."""

    async def check(self, result: bytes) -> None:
        """Raise DecodingFailure unless this satellite could use the result."""
