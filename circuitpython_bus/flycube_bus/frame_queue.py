"""A fixed ring of frames that wait for the air."""

from flycube_bus.frames import MAX_SIZE


class Slot:
    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(MAX_SIZE))
        self.size = 0
        self.access = 0
        self.rate = 0
        self.listen_rate = 0
        self.queued_ms = 0


class FrameQueue:
    def __init__(self, capacity: int) -> None:
        self._slots = [Slot() for _ in range(capacity)]
        self._first = 0
        self.count = 0

    def add(self, access: int, rate: int, listen_rate: int, now_ms: int) -> "Slot | None":
        """A slot for the caller to fill, or None if all are taken."""
        if self.count == len(self._slots):
            return None
        slot = self._slots[(self._first + self.count) % len(self._slots)]
        self.count += 1
        slot.size = 0
        slot.access = access
        slot.rate = rate
        slot.listen_rate = listen_rate
        slot.queued_ms = now_ms
        return slot

    def first(self) -> Slot:
        return self._slots[self._first]

    def drop_first(self) -> None:
        self._first = (self._first + 1) % len(self._slots)
        self.count -= 1
