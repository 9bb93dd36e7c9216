"""Puts queued frames on the air and fetches received ones, a step at a time."""

from flycube_bus import frames
from flycube_bus.access import Access, Allowance, pauses_long
from flycube_bus.dictionary import RATE_NAMES
from flycube_bus.frame_queue import FrameQueue
from flycube_bus.rates import airtime_ms
from flycube_bus.serial_frames import COUNTER_MASK, FOLLOW, OPEN, QUEUE_FRAMES
from flycube_bus.tuning import Tuning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flycube_bus.clock import Clock

_DOWN, _LISTENING, _LOADED, _SENDING = range(4)
_HEAD_SIZE = frames.STATUS_EXPECTED_AT + 1
_TX_DONE_GRACE_MS = 250
#: A receiver can hang in a way that no register shows, so a long silence restarts it.
_DEAF_MS = 1800000
_MINUTE_MS = 60000


class Modem:
    def __init__(
        self,
        settings: "dict[str, Any]",
        clock: "Clock",
        open_radio: "Callable[[int, int], Any] | None",
        interrupt: "Any",
        log_fault: "Callable[[str, str], None]",
    ) -> None:
        self._node_id: int = settings["node_id"]
        self.gap_ms: int = settings["gap_ms"]
        self._clock = clock
        self._open_radio = open_radio
        self._pin = interrupt
        self._log_fault = log_fault
        self._radio: Any = None
        self._state = _DOWN
        self._state_ends_ms = 0
        self._tuned_rate = -1
        self._heard_ms = 0
        self._received = memoryview(bytearray(frames.MAX_SIZE))
        self._sent_head = memoryview(bytearray(_HEAD_SIZE))
        self._sent_size = 0
        self._listen_rate = 0
        self._access = Access(self._node_id, self.gap_ms)
        self._allowance = Allowance(settings["duty_cycle_pct"], settings["rate_cap_bytes_per_s"])
        self.pauses_long = pauses_long(
            settings["duty_cycle_pct"], settings["rate_cap_bytes_per_s"], self.gap_ms
        )
        home = RATE_NAMES.index(settings["rate"])
        self.tuning = Tuning((settings["frequency_khz"], settings["tx_power_dbm"], home))
        #: The bus's own two queues, then the host's two. A beacon may wait long, so it has one.
        self.results = FrameQueue(2)
        self.beacons = FrameQueue(1)
        self.urgent = FrameQueue(QUEUE_FRAMES)
        self.bulk = FrameQueue(QUEUE_FRAMES)
        self._queues = (self.results, self.urgent, self.beacons, self.bulk)
        self.may_transmit = False
        self.may_relay = False
        #: Set when the host's credit or the home rate changes.
        self.changed = False
        #: The pin to wake on, or None while the radio is down and it means nothing.
        self.interrupt: Any = None
        self.snr_quarter_db = 0
        self.frames_sent = 0
        self.bytes_sent = 0
        self.airtime_ms = 0

    def health(self) -> str:
        if self._open_radio is None:
            return "unconfigured"
        return "failed" if self._state == _DOWN else "ok"

    def holds_a_result(self) -> bool:
        on_air = self._state > _LISTENING and self._sent_head[2] == frames.RESULT
        return on_air or self.results.count > 0

    def restart(self) -> None:
        """Reset the chip and set it up for the current channel."""
        self._stop()
        if self._open_radio is None:
            return
        try:
            self._radio = self._open_radio(self.tuning.channel[0], self.tuning.channel[1])
        except (OSError, RuntimeError) as error:
            self._log_fault("radio", str(error))
            return
        self.interrupt = self._pin
        self._tuned_rate = -1
        self._heard_ms = self._clock.read()
        self._listen()

    def _stop(self) -> None:
        self._state = _DOWN
        self._radio = self.interrupt = None
        self.changed = True

    def check(self, now_ms: int) -> None:
        """Call every few seconds: revives a failed radio, ends a trial and follows Doppler."""
        if self._radio:
            self._radio.doppler_hz = self.tuning.doppler_hz(now_ms)
            if self._state == _LISTENING and not self._pin.value:
                self._radio.follow_doppler()
        if self.tuning.trial_ends_ms is not None and now_ms >= self.tuning.trial_ends_ms:
            self.tuning.revert()
        elif self._state == _LISTENING and not self._radio.is_listening():
            self._log_fault("radio", "left receive mode")
        elif self._state > _LISTENING or (self._radio and now_ms < self._heard_ms + _DEAF_MS):
            return
        self.restart()

    def receive(self) -> "memoryview | None":
        """A frame for this node, not yet authenticated, valid until the next call."""
        if self._state != _LISTENING or not self._pin.value:
            return None
        now_ms = self._heard_ms = self._clock.ms
        frame = self._received
        size = self._radio.read(frame, self._node_id, _HEAD_SIZE)
        if size < frames.MIN_SIZE:
            self._access.busy(now_ms)
            return None
        self._access.heard(frame, now_ms)
        if frame[0] != self._node_id and frame[0] != frames.BROADCAST:
            return None
        self.snr_quarter_db = self._radio.snr_quarter_db
        return frame[:size]

    def transmit(self) -> int:
        """Take the next step towards sending. Returns when to be called again at the latest."""
        now_ms = self._clock.read()
        if self._state == _SENDING:
            if self._pin.value:
                self._finish(now_ms)
            elif now_ms >= self._state_ends_ms:
                self._log_fault("radio", "transmission never ended")
                self.restart()
        elif self._state == _LOADED and now_ms >= self._state_ends_ms:
            self._fire(now_ms)
        if self._state > _LISTENING:
            return self._state_ends_ms
        tuning = self.tuning
        due_ms = now_ms + _MINUTE_MS
        if tuning.rate != tuning.home:
            if now_ms >= tuning.lease_ends_ms:
                self._move(tuning.home, now_ms)
            else:
                due_ms = tuning.lease_ends_ms
        for queue in self._queues:
            if queue.count:
                due_ms = min(due_ms, self._try(queue, now_ms))
                if self._state > _LISTENING:
                    break
        return due_ms

    def _try(self, queue: FrameQueue, now_ms: int) -> int:
        slot = queue.first()
        tuning = self.tuning
        rate = tuning.resolve(slot.rate)
        allowed = (
            self.may_transmit if queue is self.results or queue is self.beacons else self.may_relay
        )
        kept_home = rate != tuning.home and now_ms < tuning.stay_home_ms
        if self._state == _DOWN or not allowed or kept_home or not slot.size:
            queue.drop_first()
            self.changed = True
            if self._state != _DOWN and not slot.size:
                self._move(tuning.resolve(slot.listen_rate), now_ms)
            return now_ms
        if slot.access == OPEN or queue is self.beacons:
            if tuning.rate != tuning.home:
                return tuning.lease_ends_ms
            if slot.access == OPEN:
                self._access.reserve(tuning.stay_home_ms)
        elif rate != tuning.rate:
            # Listen at the frame's own rate before using it.
            self._move(rate, now_ms)
        # A jammer, or a neighbour that never stops, must not keep results and beacons back.
        patience_ends_ms = slot.queued_ms + frames.BURST_MS + 4 * self._access.frame_ms
        if slot.access >= FOLLOW:
            patience_ends_ms += 10 * _MINUTE_MS
        turn_ms = min(self._access.earliest_ms(slot.access, slot.queued_ms), patience_ends_ms)
        due_ms = max(turn_ms, self._allowance.earliest_ms(slot.access))
        if now_ms < due_ms:
            return due_ms
        if now_ms < patience_ends_ms and (self._radio.hears_a_signal() or self._pin.value):
            self._access.busy(now_ms)
            return now_ms + 1
        self._load(queue)
        self._fire(self._clock.read())
        return self._state_ends_ms

    def _load(self, queue: FrameQueue) -> None:
        slot = queue.first()
        self._radio.load(slot.buffer[: slot.size])
        self._sent_head[:] = slot.buffer[:_HEAD_SIZE]
        self._sent_size = slot.size
        self._listen_rate = self.tuning.resolve(slot.listen_rate)
        queue.drop_first()

    def _fire(self, now_ms: int) -> None:
        self._radio.fire()
        duration_ms = airtime_ms(self._sent_size, self._tuned_rate)
        self._allowance.spend(self._sent_size, duration_ms, now_ms)
        self._state = _SENDING
        self._state_ends_ms = now_ms + duration_ms + _TX_DONE_GRACE_MS
        self.frames_sent = (self.frames_sent + 1) & COUNTER_MASK
        self.bytes_sent = (self.bytes_sent + self._sent_size) & COUNTER_MASK
        self.airtime_ms = (self.airtime_ms + duration_ms) & COUNTER_MASK
        self.changed = True

    def _finish(self, now_ms: int) -> None:
        self._access.sent(self._sent_head, now_ms)
        self.tuning.move(self._listen_rate, now_ms)
        if self._burst_goes_on(now_ms):
            # Filling the FIFO during the gap hides the SPI transfer.
            self._load(self.bulk)
            self._state = _LOADED
            # The gap began when the frame ended, which was before we noticed.
            self._state_ends_ms += self.gap_ms - _TX_DONE_GRACE_MS
        else:
            self._listen()

    def _burst_goes_on(self, now_ms: int) -> bool:
        if self.results.count or self.urgent.count or not (self.bulk.count and self.may_relay):
            return False
        slot = self.bulk.first()
        tuning = self.tuning
        return (
            self._sent_head[2] == frames.CHUNK
            and slot.access == FOLLOW
            and slot.size > 0
            and not (self.beacons.count and tuning.rate == tuning.home)
            and tuning.resolve(slot.rate) == tuning.rate == self._tuned_rate
            and (tuning.rate == tuning.home or now_ms < tuning.lease_ends_ms)
            and self._allowance.earliest_ms(FOLLOW) <= now_ms + self.gap_ms
        )

    def _move(self, rate: int, now_ms: int) -> None:
        self.tuning.move(rate, now_ms)
        if self._state != _DOWN and self.tuning.rate != self._tuned_rate:
            self._listen()

    def _listen(self) -> None:
        if self.tuning.rate != self._tuned_rate:
            self._tuned_rate = self.tuning.rate
            self._radio.tune(self._tuned_rate)
            self._access.set_rate(self._tuned_rate)
        self._radio.start_listening()
        self._state = _LISTENING
