"""Checks every frame from the radio or the host, and sends it where it belongs."""

from flycube_bus import frames, serial_frames
from flycube_bus.frames import HEADER_SIZE, TAG_SIZE
from flycube_bus.rates import LADDER
from flycube_bus.serial_frames import CURRENT_RATE, FOLLOW, OPEN, REPLY, SEND_HEAD_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flycube_bus.dispatch import Dispatcher
    from flycube_bus.frames import Mac
    from flycube_bus.host_port import HostPort
    from flycube_bus.modem import Modem

_HOST_SILENT_MS = 60000
#: Anyone can replay a command, so answers to old ones are rationed to spare the battery.
_OLD_ANSWER_MS = 500
_OLD_ANSWERS_SAVED = 16


class Router:
    def __init__(
        self, node_id: int, mac: "Mac", modem: "Modem", host: "HostPort", dispatcher: "Dispatcher"
    ) -> None:
        self._node_id = node_id
        self._mac = mac
        self._modem = modem
        self._host = host
        self._dispatcher = dispatcher
        self._to_host = memoryview(bytearray(frames.MAX_SIZE))
        self._sequence = 0
        self._host_ms: int | None = None
        self._old_answer_ms = -_OLD_ANSWERS_SAVED * _OLD_ANSWER_MS
        self.frames_heard = 0
        self.frames_rejected = 0
        #: Set when a command has run: to "radio" or "usb".
        self.commanded_by = ""

    def host_is_alive(self, now_ms: int) -> bool:
        return self._host_ms is not None and now_ms - self._host_ms < _HOST_SILENT_MS

    def from_radio(self, frame: memoryview, now_ms: int) -> None:
        # Our own frame, played back, must not pass for a neighbour's.
        if frame[1] == self._node_id or not frames.is_authentic(frame, self._mac):
            self.frames_rejected += 1
            return
        self.frames_heard += 1
        modem = self._modem
        modem.tuning.renew(now_ms)
        if frame[2] != frames.COMMAND:
            head = (modem.tuning.rate, modem.snr_quarter_db)
            self._host.send(serial_frames.HEARD, serial_frames.HEARD_HEAD, head, frame)
            return
        result = self._command(frame, "radio")
        if result is None:
            return
        if not self._dispatcher.was_fresh:
            if now_ms < self._old_answer_ms:
                return
            saved_ms = now_ms - _OLD_ANSWERS_SAVED * _OLD_ANSWER_MS
            self._old_answer_ms = max(self._old_answer_ms, saved_ms) + _OLD_ANSWER_MS
        self.transmit(frame[1], frames.RESULT, result, REPLY, CURRENT_RATE, now_ms)

    def from_host(self, kind: int, body: memoryview, now_ms: int) -> None:
        if kind == serial_frames.SEND and len(body) >= SEND_HEAD_SIZE:
            self._relay(body, now_ms)
        elif kind == serial_frames.HELLO and len(body) == 1:
            self._modem.changed = True
        else:
            return
        self._sequence = body[0]
        self._host_ms = now_ms

    def _relay(self, body: memoryview, now_ms: int) -> None:
        modem = self._modem
        access, rate, listen_rate = body[1], body[2], body[3]
        frame = body[SEND_HEAD_SIZE:]
        slot = None
        if (
            access > OPEN
            or len(LADDER) <= rate < CURRENT_RATE
            or len(LADDER) <= listen_rate < CURRENT_RATE
            or (len(frame) and not frames.is_authentic(frame, self._mac))
            or (len(frame) and frame[1] != self._node_id)
        ):
            self.frames_rejected += 1
        elif len(frame) and frame[0] == self._node_id:
            result = self._command(frame, "usb")
            if result is not None:
                size = self._build(self._to_host, self._node_id, frames.RESULT, result)
                head = serial_frames.HEARD_HEAD
                self._host.send(serial_frames.HEARD, head, (0, 0), self._to_host[:size])
        else:
            queue = modem.bulk if access >= FOLLOW else modem.urgent
            slot = queue.add(access, rate, listen_rate, now_ms)
        if slot is None:
            modem.changed = True
        else:
            slot.size = len(frame)
            slot.buffer[: slot.size] = frame

    def _command(self, frame: memoryview, source: str) -> "bytes | None":
        if frame[2] != frames.COMMAND or frame[0] != self._node_id:
            return None
        result = self._dispatcher.handle(frame[HEADER_SIZE:-TAG_SIZE], source == "radio")
        if self._dispatcher.was_fresh:
            self.commanded_by = source
        return result

    def transmit(
        self, to: int, kind: int, body: bytes, access: int, rate: int, now_ms: int
    ) -> None:
        """Queue one of the bus's own frames."""
        queue = self._modem.beacons if kind == frames.BEACON else self._modem.results
        slot = queue.add(access, rate, rate, now_ms)
        if slot is not None:
            slot.size = self._build(slot.buffer, to, kind, body)

    def _build(self, frame: memoryview, to: int, kind: int, body: bytes) -> int:
        frame[0] = to
        frame[1] = self._node_id
        frame[2] = kind
        frame[HEADER_SIZE : HEADER_SIZE + len(body)] = body
        return frames.seal(frame, HEADER_SIZE + len(body), self._mac)

    def report_state(self, mode: int) -> None:
        """Tell the host its credit."""
        modem = self._modem
        state = (
            self._node_id, modem.tuning.home, mode, int(modem.may_relay), self._sequence,
            modem.urgent.count, modem.bulk.count, modem.bytes_sent, modem.airtime_ms,
            modem.gap_ms, int(modem.pauses_long),
        )  # fmt: skip
        sent = self._host.send(serial_frames.STATE, serial_frames.STATE_BODY, state, b"")
        modem.changed = not sent
