"""The last resort of code.py and safemode.py: note the cause before restarting."""

import time

import microcontroller

from flycube_bus.memory import RESET_LOOP, Memory

_MAX_PAUSE_S = 600


def note_and_pause(fault: str, detail: str) -> None:
    memory = Memory()
    memory.log(fault, detail, 0)
    resets = memory.unsettled_resets()
    # Each reset rewrites nvm and drains a flat battery, so a loop of them has to slow down.
    pause_s = min(1 << min(resets, 10), _MAX_PAUSE_S)
    if fault == "exception" and resets < RESET_LOOP:
        # The extension may have left a burn wire on, and only the reset will release its pins.
        pause_s = 0
    for _ in range(pause_s):
        if microcontroller.watchdog.mode is not None:
            microcontroller.watchdog.feed()
        time.sleep(1)
    # Last, since straight after a brown-out the write is most likely to tear.
    if memory.has_new_fault:
        memory.save()
