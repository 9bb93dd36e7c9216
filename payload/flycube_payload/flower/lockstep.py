"""Runs blocking code in a thread, by turns with the event loop, so that virtual time can wait."""

import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import redirect_stdout
from functools import partial
from queue import SimpleQueue
from typing import Any

from flycube_payload.compute import Result, Work
from flycube_payload.node import Node


class Abandoned(BaseException):
    """The node has stopped. No `except Exception` in an app can hold this up."""


_Request = tuple[Callable[[], Awaitable[Any]], Future[Any]]


class Lockstep:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        self._open: set[Future[Any]] = set()
        self.has_ended = False

    def call(self, request: Callable[[], Awaitable[Result]]) -> Result:
        """From the thread: await `request` on the node's loop."""
        answer: Future[Result] = Future()
        self._open.add(answer)
        try:
            if self.has_ended:
                raise Abandoned
            self._requests.put((request, answer))
            return answer.result()
        finally:
            self._open.discard(answer)

    async def run(self, main: Callable[[], None]) -> BaseException | None:
        """Returns what `main` raised. Each stretch between two calls is one job of the node's."""
        raised: list[BaseException] = []

        def guarded() -> None:
            try:
                main()
            except BaseException as error:
                raised.append(error)
            finally:
                self._requests.put(None)

        thread = threading.Thread(target=guarded, name="ServerApp", daemon=True)
        resume: Callable[[], None] = thread.start
        is_waiting = False

        def turn() -> _Request | None:
            nonlocal is_waiting
            is_waiting = False
            with redirect_stdout(sys.stderr):
                resume()
                request = self._requests.get()
            is_waiting = True
            return request

        try:
            while request := await self._node.compute("aggregate", Work(), turn):
                resume = partial(request[1].set_result, await request[0]())
            return raised[0] if raised else None
        finally:
            self.has_ended = True
            for answer in list(self._open):
                if not answer.done():
                    answer.set_exception(Abandoned())
            if is_waiting:  # It must have unwound before a restarted node runs the app again.
                thread.join()
