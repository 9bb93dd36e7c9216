"""The loader, which no update replaces: picks a slot, runs its bus, and resets if that ends."""

import sys

import microcontroller
import supervisor
from watchdog import WatchDogMode

import flycube_slots as slots

# First, so that firmware which hangs as it starts is reset too.
microcontroller.watchdog.timeout = 16
microcontroller.watchdog.mode = WatchDogMode.RESET
# Otherwise any write to the drive restarts the bus, even into half-written files.
supervisor.runtime.autoreload = False

try:
    request = bytes(microcontroller.nvm[slots.REQUEST_AT : slots.REQUEST_END])
    if request[:4] in (slots.OPEN, slots.TRY):
        # Spent before the trial starts: whatever ends it, the confirmed slot boots next.
        microcontroller.nvm[slots.REQUEST_AT : slots.REQUEST_END] = bytes(len(request))
    slot, trial_s = slots.choose(request)
    for folder in slots.search_path(slot):
        sys.path.insert(0, folder)
    root = slots.ROOTS[slot]
    # The bus needs the heap.
    del slots, sys.modules["flycube_slots"]

    from flycube_bus.pycubed import start

    start(slot, root, trial_s).run()
except Exception as error:
    print("FLyCube stopped:", repr(error))
    try:
        from flycube_bus.recovery import note_and_pause

        note_and_pause("exception", repr(error))
    finally:
        microcontroller.reset()
