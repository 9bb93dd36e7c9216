"""Boot, nominal, low power or safe, and whether the transmitter may be used."""

from flycube_bus.dictionary import BOOT, HYSTERESIS_MV, LOW_POWER, NOMINAL, SAFE
from flycube_bus.memory import RESET_LOOP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flycube_bus.memory import Memory

_MINUTE_MS = 60000
_SETTLED_MS = _MINUTE_MS
_RESET_LOOP_SAFE_MS = 10 * _MINUTE_MS
#: `Memory.safe` after a command loss. It ends unaided, since a mission may have no station.
SAFE_FOR_A_WHILE = 2
_COMMAND_LOSS_SAFE_MS = 360 * _MINUTE_MS
_FAULT_SAVE_MS = 360 * _MINUTE_MS
#: An inhibit's remainder is saved about this many times, to spare the flash.
_INHIBIT_SAVES = 16


class Modes:
    def __init__(
        self, settings: "dict[str, Any]", memory: "Memory", log_fault: "Callable[[str, str], None]"
    ) -> None:
        self._memory = memory
        self._log_fault = log_fault
        self._low_mv: int = settings["low_battery_mv"]
        flies = self._flies = settings["role"] == "satellite"
        self.silence_ms = settings["silence_min"] * _MINUTE_MS if flies else 0
        self._command_loss_ms: int = settings["command_loss_h"] * 60 * _MINUTE_MS if flies else 0
        self._battery_low = False
        self._settled = False
        self._fault_save_ms = 0
        self._inhibit_ends_ms = memory.inhibit_min * _MINUTE_MS
        self._inhibit_step_min = memory.inhibit_min // _INHIBIT_SAVES
        self.commanded_ms = 0
        self.in_reset_loop = memory.unsettled_resets() >= RESET_LOOP
        if self.in_reset_loop:
            log_fault("reset_loop", "")
        if memory.deployed:
            self.silence_ms = 0

    def mode(self, now_ms: int) -> int:
        if now_ms < self.silence_ms:
            return BOOT
        if self._battery_low:
            return LOW_POWER
        # A ground modem that is plugged in for a command at a time resets often, and is well.
        return SAFE if self._memory.safe or (self.in_reset_loop and self._flies) else NOMINAL

    def may_transmit(self, now_ms: int) -> bool:
        return now_ms >= self.silence_ms and not self._memory.inhibit_min

    def inhibit_min(self, now_ms: int) -> int:
        return max(0, (self._inhibit_ends_ms - now_ms + _MINUTE_MS - 1) // _MINUTE_MS)

    def inhibit(self, duration_min: int, now_ms: int) -> None:
        self._inhibit_ends_ms = now_ms + duration_min * _MINUTE_MS
        self._inhibit_step_min = duration_min // _INHIBIT_SAVES
        self._memory.inhibit_min = duration_min
        self._memory.save()

    def set_safe(self, safe: bool) -> None:
        self.in_reset_loop = False
        self._memory.safe = int(safe)
        self._memory.save()

    def command_lost(self, now_ms: int) -> bool:
        # A short timer must not keep starting its own safe mode again.
        if self._memory.safe == SAFE_FOR_A_WHILE:
            return False
        return 0 < self._command_loss_ms <= now_ms - self.commanded_ms

    def settle(self, now_ms: int) -> None:
        """Mark this boot as steady. Time served counts, or resets could make an inhibit endless."""
        self._memory.inhibit_min = self.inhibit_min(now_ms)
        self._memory.settle()

    def update(self, battery_mv: "int | None", now_ms: int) -> None:
        if battery_mv is None or battery_mv >= self._low_mv + HYSTERESIS_MV:
            self._battery_low = False
        elif battery_mv < self._low_mv and not self._battery_low:
            self._battery_low = True
            self._log_fault("low_battery", "")
        if now_ms >= _RESET_LOOP_SAFE_MS:
            self.in_reset_loop = False
        memory = self._memory
        if memory.safe == SAFE_FOR_A_WHILE and now_ms >= _COMMAND_LOSS_SAFE_MS:
            self.commanded_ms = now_ms
            self.set_safe(False)
        if memory.inhibit_min:
            left_min = self.inhibit_min(now_ms)
            if not left_min or memory.inhibit_min - left_min > min(self._inhibit_step_min, 720):
                memory.inhibit_min = left_min
                memory.save()
        if not self._settled and now_ms >= _SETTLED_MS:
            self._settled = True
            self.settle(now_ms)
        # A write that a brown-out cuts short would lose the whole record.
        elif memory.has_new_fault and now_ms >= self._fault_save_ms and not self._battery_low:
            self._fault_save_ms = now_ms + _FAULT_SAVE_MS
            memory.save()
