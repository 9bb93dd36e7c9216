"""The one place where the bus waits. The emulator ends this wait by event, not by polling."""

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flycube_bus.clock import Clock


def wait(clock: "Clock", until_ms: int, interrupt: "Any", port: "Any") -> None:
    """Return at `until_ms`, or sooner if the radio's pin rises or USB has bytes."""
    while clock.read() < until_ms:
        if (interrupt is not None and interrupt.value) or (port is not None and port.in_waiting):
            return
        # A sleep could overshoot the last millisecond, and the gaps between frames add up.
        if until_ms - clock.ms > 1:
            time.sleep(0.001)
