"""Keeps a node's algorithm going through a full disk."""

import asyncio
import errno
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

from flycube_payload.compute import Result
from flycube_payload.errors import InputError
from flycube_payload.node import Node
from flycube_payload.store import Store, StoreFull

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
FIRST_PAUSE_S = 1.0
#: Each restart repeats a step's computing, so a disk that stays full is tried seldom.
LONGEST_PAUSE_S = 600.0


class _Janitor:
    def __init__(self, node: Node, store: Store) -> None:
        self._node = node
        self._store = store
        self._noted_s = -math.inf

    def make_room(self, fault: Exception) -> None:
        """Note the fault and drop earlier missions."""
        node = self._node
        if node.now_s() >= self._noted_s + LONGEST_PAUSE_S:
            self._noted_s = node.now_s()
            node.note(f"A write was refused: {fault}. The mission goes on when there is room.")
        # Only missions flown here: a peer may have been acknowledged for the next one already.
        earlier = [other for other in self._store.missions() if other != node.mission_id]
        with suppress(StoreFull):
            for mission_id in earlier:
                self._store.forget_mission(mission_id)
                node.note(f"Deleted what was left of mission {mission_id}, to make room.")

    def drop_partials(self) -> None:
        """Their senders still hold them. The newest goes only when it is the last."""
        partials = self._store.partials()
        with suppress(StoreFull):
            for sender, transfer in partials[1:] or partials:
                self._store.drop_chunks(sender, transfer)


async def supervise(
    node: Node, store: Store, program: Callable[[Node], Awaitable[Result]]
) -> Result:
    """Run `program`, and again from its checkpoint whenever a write finds no room."""
    janitor = _Janitor(node, store)
    # The link's writes are refused too, and then the algorithm would only wait.
    store.on_full = janitor.make_room
    pause_s = FIRST_PAUSE_S
    while True:
        try:
            return await program(node)
        except StoreFull:
            # The store has called `make_room`. If that was not enough before, more must go.
            if pause_s > FIRST_PAUSE_S:
                janitor.drop_partials()
        except (OSError, InputError) as error:
            # Saving a model wraps the disk's error, to name the file.
            cause = error.__cause__ or error
            if not (isinstance(cause, OSError) and cause.errno in NO_SPACE):
                raise
            janitor.make_room(cause)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
