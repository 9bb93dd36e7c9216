"""The last resort of code.py and safemode.py: note the cause before restarting."""

import time

import microcontroller

from flycube_bus.memory import Memory

_MAX_PAUSE_S = 600


def note_and_pause(fault: str, detail: str) -> None:
    memory = Memory()
    memory.log(fault, detail, 0)
    if memory.has_new_fault:
        memory.save()
    # Each reset rewrites nvm and drains a flat battery, so a loop of them has to slow down.
    for _ in range(min(1 << min(memory.unsettled_resets(), 10), _MAX_PAUSE_S)):
        if microcontroller.watchdog.mode is not None:
            microcontroller.watchdog.feed()
        time.sleep(1)
