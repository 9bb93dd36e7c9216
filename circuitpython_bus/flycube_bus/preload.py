"""Imports the bus with a collection between the steps, so that its free heap is in one piece.

The collector moves nothing. Left alone it first runs when the heap is full, and by then the
modules lie all over it, with no gap of 2 kB between them.
"""

import gc

# The drivers first, while the heap is empty: they are the largest files that the board compiles.
for name in (
    "radio", "power", "fields", "dictionary", "access", "serial_frames", "modem", "memory",
    "dispatch", "router", "modes", "handlers", "host_port", "bus", "settings", "cmac",
):  # fmt: skip
    __import__("flycube_bus." + name)
    gc.collect()
