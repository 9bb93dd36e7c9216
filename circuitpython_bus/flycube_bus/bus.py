"""The bus's one loop, and the hooks that a team's extension uses."""

import gc
import random
import struct
import sys

import microcontroller

from flycube_bus import dictionary, fields, frames, idle
from flycube_bus.clock import Clock
from flycube_bus.dictionary import LOW_POWER, NOMINAL
from flycube_bus.dispatch import Dispatcher
from flycube_bus.handlers import Handlers
from flycube_bus.host_port import HostPort
from flycube_bus.memory import Memory
from flycube_bus.modem import Modem
from flycube_bus.modes import SAFE_FOR_A_WHILE, Modes
from flycube_bus.power import Power
from flycube_bus.router import Router
from flycube_bus.serial_frames import HOME_RATE, URGENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flycube_bus.frames import Mac

#: Half of the watchdog's 16 s.
_CHORES_MS = 8000
_REPLY_GRACE_MS = 30000
_USB_GRACE_MS = 20
_PASSES_PER_COLLECTION = 100
_MAX_FAILED_PASSES = 10
_LOW_POWER_BEACON_FACTOR = 4
_MAX_REPLY_SIZE = frames.MAX_BODY - struct.calcsize(frames.RESULT_HEAD)
_MAX_TELEMETRY_SIZE = frames.MAX_BODY - struct.calcsize(frames.BEACON_HEAD)


class Bus:
    def __init__(
        self,
        settings: "dict[str, Any]",
        mac: "Mac",
        port: "Any",
        open_radio: "Callable[[int, int], Any] | None",
        interrupt: "Any",
    ) -> None:
        self.settings = settings
        self.clock = Clock()
        self.memory = Memory()
        self.modes = Modes(settings, self.memory, self.log_fault)
        self.power = Power(self.log_fault)
        self.modem = Modem(settings, self.clock, open_radio, interrupt, self.log_fault)
        self._host = HostPort(port)
        self._dispatcher = Dispatcher(self.clock, self.memory, self.log_fault)
        self.router = Router(settings["node_id"], mac, self.modem, self._host, self._dispatcher)
        self._handlers = Handlers(self)
        self._telemetry = list(dictionary.TELEMETRY)
        for command in dictionary.COMMANDS:
            if command.name == "telemetry":
                command.reply = self._telemetry
            self._dispatcher.add(command, getattr(self._handlers, command.name))
        self.sensors: list[Callable[[], Any]] = []
        #: [due in ms, period in ms, function]
        self._tasks: list[list[Any]] = []
        self._after_reply: list[Callable[[], None]] = []
        self._reply_ends_ms = self._usb_ends_ms = 0
        self._mode = dictionary.BOOT
        self._host_was_alive = False
        self._chores_ms = 0
        self._beacon_ms = random.randrange(1000, settings["beacon_s"] * 1000)
        self._identified_at = 0
        self._passes = 0
        #: When unconfirmed firmware resets, which rolls it back.
        self.trial_ends_ms: int | None = None

    def allow_updates(self, mac: "Mac", slot: int, trial_s: int) -> None:
        def load() -> None:
            # A module that ran out of heap as it loaded stays behind, half made.
            for name in ("slots", "update_commands", "slot_files", "updater"):
                sys.modules.pop("flycube_bus." + name, None)
            gc.collect()
            # First, as compiling it takes the most heap.
            __import__("flycube_bus.updater")
            gc.collect()
            from flycube_bus.update_commands import COMMANDS
            from flycube_bus.updater import Updater

            updater = Updater(self, mac, slot)
            for command in COMMANDS:
                self._dispatcher.add(command, getattr(updater, command.name))

        self._dispatcher.load_updater = load
        if trial_s:
            # Nobody can confirm by radio during the silence that follows a reset.
            self.trial_ends_ms = self.modes.silence_ms + trial_s * 1000

    # For handlers and extensions

    def add_command(self, command: fields.Command, handler: "Callable[..., Any]") -> None:
        """`handler` takes the arguments in order and returns the reply's values, or None."""
        if not dictionary.FIRST_EXTENSION_OPCODE <= command.opcode <= 255:
            raise ValueError("opcode not 128..255")
        if sum([field.size for field in command.reply]) > _MAX_REPLY_SIZE:
            raise ValueError("reply is too long")
        self._dispatcher.add(command, handler)

    def add_sensor(self, field: fields.Field, read: "Callable[[], Any]") -> None:
        """Append a value to telemetry and beacons."""
        if sum([known.size for known in self._telemetry]) + field.size > _MAX_TELEMETRY_SIZE:
            raise ValueError("telemetry is full")

        def checked() -> "Any":
            value = read()
            field.pack(value)
            return value

        self._telemetry.append(field)
        self.sensors.append(checked)

    def add_task(self, period_ms: int, task: "Callable[[], None]") -> None:
        """Call `task` this often. It must not wait."""
        self._tasks.append([0, period_ms, task])

    def guarded(self, function: "Callable[[], Any]") -> "Any":
        """Call an extension's code. If it raises, log that and return None."""
        try:
            return function()
        except Exception as error:
            self.log_fault("extension", repr(error))
            return None

    def log_fault(self, fault: str, detail: str) -> None:
        self.memory.log(fault, detail, self.clock.ms // 1000)

    def after_reply(self, action: "Callable[[], None]") -> None:
        """Put off an action that would keep the command's result from leaving."""
        if not self._after_reply:
            self._reply_ends_ms = self.clock.ms + _REPLY_GRACE_MS
        self._usb_ends_ms = min(self.clock.ms + _USB_GRACE_MS, self._reply_ends_ms)
        self._after_reply.append(action)

    def reset(self) -> None:
        self.modes.settle(self.clock.ms)
        microcontroller.reset()

    def apply_mode(self) -> None:
        now_ms = self.clock.ms
        modem = self.modem
        mode = self.modes.mode(now_ms)
        may_transmit = self.modes.may_transmit(now_ms)
        # The result of tx_inhibit itself still goes out.
        modem.may_transmit = may_transmit or (modem.may_transmit and bool(self._after_reply))
        may_relay = may_transmit and mode == NOMINAL and modem.health() == "ok"
        modem.changed = modem.changed or mode != self._mode or may_relay != modem.may_relay
        modem.may_relay = may_relay
        self._mode = mode

    # The loop

    def run(self) -> None:
        failed_passes = 0
        while True:
            try:
                until_ms = self.step()
                failed_passes = 0
            except Exception as error:
                failed_passes += 1
                if failed_passes >= _MAX_FAILED_PASSES:
                    raise
                gc.collect()
                self.log_fault("exception", repr(error))
                self.modem.restart()
                continue
            idle.wait(self.clock, until_ms, self.modem.interrupt, self._host.port)

    def step(self) -> int:
        """One pass. Returns the time by which the next one is needed."""
        modem = self.modem
        router = self.router
        now_ms = self.clock.read()
        frame = modem.receive()
        if frame is not None:
            router.from_radio(frame, now_ms)
        message = self._host.read(now_ms)
        if message is not None:
            router.from_host(self._host.parser.kind, message, now_ms)
        if router.commanded_by:
            self._commanded(now_ms)
        if now_ms >= self._chores_ms:
            self._do_chores(now_ms)
        due_ms = min(modem.transmit(), self._chores_ms)
        if modem.changed:
            router.report_state(self._mode)
        if self._after_reply:
            due_ms = min(due_ms, self._finish_command(now_ms))
        if self._tasks:
            due_ms = min(due_ms, self._run_tasks(now_ms))
        if message is not None and self._host.parser.holds_part():
            due_ms = now_ms
        due_ms = self._host.flush(now_ms, due_ms)
        self._passes += 1
        if self._passes >= _PASSES_PER_COLLECTION and due_ms - now_ms > 50:
            # Between frames a pause costs nothing. Left to itself it would fall anywhere.
            self._passes = 0
            gc.collect()
        return due_ms

    def _commanded(self, now_ms: int) -> None:
        if self.router.commanded_by == "radio":
            self.modes.commanded_ms = now_ms
        self.router.commanded_by = ""
        self.after_reply(self._chores_soon)
        self.apply_mode()

    def _chores_soon(self) -> None:
        """A command may have changed the mode, the time or the timed commands."""
        self._chores_ms = self.clock.ms

    def _finish_command(self, now_ms: int) -> int:
        # USB needs a moment to empty its buffer, but a hung host must not hold anything up.
        if now_ms < (self._reply_ends_ms if self.modem.holds_a_result() else self._usb_ends_ms):
            return now_ms + 10
        while self._after_reply:
            self._after_reply.pop(0)()
        return now_ms

    def _run_tasks(self, now_ms: int) -> int:
        due_ms = now_ms + _CHORES_MS
        for task in self._tasks:
            if now_ms >= task[0]:
                task[0] = now_ms + task[1]
                self.guarded(task[2])
            due_ms = min(due_ms, task[0])
        return due_ms

    def _do_chores(self, now_ms: int) -> None:
        microcontroller.watchdog.feed()
        if self.trial_ends_ms is not None and now_ms >= self.trial_ends_ms:
            self.reset()
        self.modem.check(now_ms)
        self.modes.update(self.power.battery_mv(), now_ms)
        timed_in_s = self._dispatcher.run_timed()
        self.apply_mode()
        if self.modes.command_lost(now_ms):
            self.log_fault("command_loss", "")
            self.memory.safe = self.memory.safe or SAFE_FOR_A_WHILE
            self.reset()
        alive = self.router.host_is_alive(now_ms)
        if self._host_was_alive and not alive:
            self.log_fault("host_silent", "")
        self._host_was_alive = alive
        if now_ms >= self._beacon_ms:
            self._beacon(now_ms)
        self._chores_ms = min(now_ms + _CHORES_MS, self._beacon_ms)
        if timed_in_s is not None:
            self._chores_ms = min(self._chores_ms, now_ms + timed_in_s * 1000)

    def _beacon(self, now_ms: int) -> None:
        period_ms = self.settings["beacon_s"] * 1000
        if self._mode == LOW_POWER:
            period_ms *= _LOW_POWER_BEACON_FACTOR
        # Jitter parts satellites that were switched on together.
        self._beacon_ms = now_ms + period_ms - random.randrange(period_ms // 8)
        modem = self.modem
        if not self.modes.may_transmit(now_ms) or modem.beacons.count or modem.health() != "ok":
            return
        if self.settings["role"] == "ground":
            # A station gives its call sign only if it has transmitted since it last did.
            if modem.frames_sent == self._identified_at:
                return
            self._identified_at = modem.frames_sent + 1
        call_sign = self.settings["call_sign"].encode()
        body = struct.pack(frames.BEACON_HEAD, call_sign, self.memory.session)
        body += fields.pack(self._telemetry, self._handlers.telemetry())
        self.router.transmit(frames.BROADCAST, frames.BEACON, body, URGENT, HOME_RATE, now_ms)
