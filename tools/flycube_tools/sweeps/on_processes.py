"""Workers that are processes of this computer."""

import multiprocessing
import os
import signal
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from threading import Thread

from flycube_tools.interrupts import starting_workers
from flycube_tools.sweeps.cells import Cell
from flycube_tools.sweeps.flying import fly_cell
from flycube_tools.sweeps.outcomes import Outcome


class ProcessWorker:
    """A pool of one, because a pool that loses a process abandons the work of all."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        theirs, self._lifeline = context.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, context, _live_until_closed, (theirs,))

    def fly(self, cell: Cell) -> Future[Outcome]:
        try:
            with starting_workers():
                return self._pool.submit(fly_cell, cell)
        except BrokenProcessPool as error:  # It died between two cells.
            lost: Future[Outcome] = Future()
            lost.set_exception(error)
            return lost

    def stop(self) -> None:
        self._lifeline.close()
        self._pool.shutdown()


def _live_until_closed(lifeline: Connection) -> None:
    """The pipe also closes if the sweep is killed, so that no worker outlives it."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
