"""Runs instead of everything else after a brown-out or a hard fault."""

import sys

import microcontroller
import supervisor

import flycube_slots as slots

reason = supervisor.runtime.safe_mode_reason
# Someone at the bench pressed the button to get at the drive.
if reason != supervisor.SafeModeReason.USER:
    try:
        # The other slot may be half written.
        for folder in slots.search_path(slots.confirmed_slot()):
            sys.path.insert(0, folder)

        from flycube_bus.recovery import note_and_pause

        note_and_pause("core_safe_mode", str(reason).split(".")[-1])
    finally:
        microcontroller.reset()
