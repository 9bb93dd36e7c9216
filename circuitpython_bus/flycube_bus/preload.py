"""Imports the bus with a collection between the steps, so that its free heap is in one piece.

The collector moves nothing. Left alone it first runs when the heap is full, and by then the
modules lie all over it, with no gap of 2 kB between them.
"""

import gc

# The radio first, while the heap is empty: its driver is the largest file that the board compiles.
for name in ("radio", "dictionary", "modem", "dispatch", "router", "power", "bus"):
    __import__("flycube_bus." + name)
    gc.collect()
