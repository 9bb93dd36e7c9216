"""Keeps Ctrl-C from worker processes. A terminal sends it to them too, but their parent acts."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def starting_workers() -> Iterator[None]:
    """Processes started within inherit a blocked Ctrl-C, even while they import."""
    if sys.platform == "win32":  # It has no signal masks.
        yield
        return
    resource_tracker.ensure_running()  # Now, because starting it lifts the block.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
