"""Runs the bus. Left alone, CircuitPython would idle for ever after an exception."""

import microcontroller
import supervisor

# Otherwise any write to the drive restarts the bus, even into half-written files.
supervisor.runtime.autoreload = False

try:
    from flycube_bus.pycubed import start

    start().run()
except Exception as error:
    print("FLyCube stopped:", repr(error))
    try:
        from flycube_bus.recovery import note_and_pause

        note_and_pause("exception", repr(error))
    finally:
        microcontroller.reset()
