"""Runs one measurement in a new process, so that its peak memory is its own."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import active_children, get_context
from typing import TypeVar

from flycube_tools.interrupts import starting_workers

Result = TypeVar("Result")


def in_fresh_process(job: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            with starting_workers():
                outcome = pool.submit(job, *arguments)
            return outcome.result()
        except KeyboardInterrupt:
            for worker in active_children():
                worker.terminate()
            raise
