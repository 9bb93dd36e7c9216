"""When a node may speak on the shared channel. No I/O: frames and times in, a time out.

Every frame that is heard says what comes next, and so how long to keep quiet. After
that, classes start in turn: replies, then urgent frames, then the transfer that holds
the channel, and last, after a random wait, those that want it.
"""

import random

from flycube_bus import frames
from flycube_bus.rates import LADDER, airtime_ms, symbol_us
from flycube_bus.serial_frames import FOLLOW, OPEN, REPLY, URGENT

#: A host's time to answer, with the longest path through space both ways.
_ANSWER_MS = 80
#: Each class waits so many slots, plus a random number below the second figure.
SLOTS = {REPLY: (0, 1), URGENT: (1, 4), FOLLOW: (5, 2), OPEN: (7, 24)}
#: Enough to bridge two chunks in a row that were not heard.
_CHUNKS_BRIDGED = 3


def slot_ms(rate: int) -> int:
    """Long enough for others to detect a preamble and hold back."""
    return 8 * symbol_us(LADDER[rate][0], LADDER[rate][1]) // 1000 + 1


def pauses_long(duty_cycle_pct: int, rate_cap_bytes_per_s: int, gap_ms: int) -> bool:
    """Whether the pause after a frame could outlast a peer's lease on a faster rate."""
    return duty_cycle_pct < 25 or 0 < rate_cap_bytes_per_s < 300 or gap_ms > 200


class Access:
    def __init__(self, node_id: int, gap_ms: int) -> None:
        self._node_id = node_id
        self._gap_ms = gap_ms
        self._ended_ms = 0
        self._quiet_ms = 0
        self._reserved_ms = 0
        self._asked_ms = -1000
        self._draw = -1
        self.set_rate(0)

    def set_rate(self, rate: int) -> None:
        self._slot_ms = slot_ms(rate)
        self.frame_ms = airtime_ms(frames.MAX_SIZE, rate) + self._gap_ms
        self._answer_ms = airtime_ms(32, rate) + self._gap_ms + _ANSWER_MS

    def heard(self, frame: memoryview, now_ms: int) -> None:
        """A frame has ended. Its head is trusted unchecked: a forged one can only delay us."""
        kind = frame[2]
        quiet_ms = reserved_ms = 0
        if kind == frames.CHUNK:
            quiet_ms = _CHUNKS_BRIDGED * self.frame_ms
        elif kind in (frames.CHUNK_POLL, frames.POLL, frames.COMMAND):
            quiet_ms = self._answer_ms
            # Room for the asker to ask again.
            reserved_ms = 3 * self._answer_ms
            if frame[0] == self._node_id:
                self._asked_ms = now_ms
        elif kind == frames.STATUS:
            expected = frame[frames.STATUS_EXPECTED_AT]
            # The burst may come at another rate, where we shall hear nothing of it.
            rate = min(frame[frames.STATUS_EXPECTED_AT - 1], len(LADDER) - 1)
            burst_ms = expected * (airtime_ms(frames.MAX_SIZE, rate) + self._gap_ms)
            reserved_ms = min(burst_ms, frames.BURST_MS) + self._answer_ms
        self._ended_ms = now_ms
        self._quiet_ms = now_ms + quiet_ms
        if kind != frames.BEACON:
            self._reserved_ms = now_ms + reserved_ms
        self._draw = -1

    def sent(self, frame: memoryview, now_ms: int) -> None:
        self.heard(frame, now_ms)
        if frame[2] == frames.CHUNK:
            self._quiet_ms = now_ms

    def busy(self, now_ms: int) -> None:
        """Something unreadable is, or was just, on the air."""
        self._ended_ms = now_ms
        self._asked_ms = -1000
        self._draw = -1

    def reserve(self, until_ms: int) -> None:
        self._reserved_ms = max(self._reserved_ms, until_ms)

    def earliest_ms(self, access: int, queued_ms: int) -> int:
        after_ms = self._ended_ms
        if access == REPLY and self._asked_ms != after_ms:
            # Someone has spoken since the question, so the answer has to compete.
            access = URGENT
        if access != REPLY:
            after_ms = max(after_ms, self._quiet_ms)
        if access == OPEN:
            # Counted from queueing too, or nodes that finish a step together would collide.
            after_ms = max(after_ms, self._reserved_ms, queued_ms)
        if self._draw < 0:
            self._draw = random.getrandbits(12)
        fixed, spread = SLOTS[access]
        return after_ms + self._gap_ms + (fixed + self._draw % spread) * self._slot_ms


class Allowance:
    """The duty-cycle limit and the rate cap, as times before which nothing may start."""

    #: Unused duty is saved up for this long at most.
    SPAN_MS = 60000

    def __init__(self, duty_cycle_pct: int, rate_cap_bytes_per_s: int) -> None:
        self._duty_cycle_pct = duty_cycle_pct
        self._rate_cap_bytes_per_s = rate_cap_bytes_per_s
        # Nothing is saved at boot, or resets would hand out airtime.
        self._paid_ms = 0
        self._paced_ms = 0

    def spend(self, size: int, duration_ms: int, now_ms: int) -> None:
        if self._duty_cycle_pct < 100:
            cost_ms = duration_ms * 100 // self._duty_cycle_pct + 1
            self._paid_ms = max(self._paid_ms, now_ms - self.SPAN_MS) + cost_ms
        if self._rate_cap_bytes_per_s:
            self._paced_ms = now_ms + size * 1000 // self._rate_cap_bytes_per_s + 1

    def earliest_ms(self, access: int) -> int:
        # Bulk leaves half of the savings, so that commands are answered at once.
        if access >= FOLLOW and self._duty_cycle_pct < 100:
            return max(self._paid_ms + self.SPAN_MS // 2, self._paced_ms)
        return max(self._paid_ms, self._paced_ms)
