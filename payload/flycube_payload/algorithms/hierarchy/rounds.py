"""A mission's rounds, one after another, and the care of satellites that fall behind."""

import asyncio
from types import TracebackType
from typing import Self

from flycube_payload.algorithms.hierarchy.agreement import Agreement
from flycube_payload.algorithms.hierarchy.archive import Archive
from flycube_payload.algorithms.hierarchy.messages import Decision
from flycube_payload.algorithms.hierarchy.summand import Summand
from flycube_payload.errors import InputError
from flycube_payload.node import Node
from flycube_payload.plan import Plan

#: The event loop holds its tasks only weakly.
_SERVING: set[asyncio.Task[None]] = set()


class Rounds:
    """After a `with` block that ends well, results are served for as long as the payload runs."""

    def __init__(self, node: Node, plan: Plan) -> None:
        planes = node.schedule.contacts.planes if node.schedule else ()
        if not node.schedule or sorted(sum(planes, ())) != list(plan.satellite_ids):
            raise InputError(
                f"AutoFLSat needs a contact plan that puts each of satellites 1 to "
                f"{plan.satellites} in one plane. Describe the constellation in [orbits]."
            )
        self._node, self._schedule, self._plan = node, node.schedule, plan
        self._archive = Archive(node, frozenset(plan.satellite_ids))

    async def decide(self, number: int, summand: Summand) -> Decision:
        """The same on every satellite. Ask for the rounds in order, counting from 1."""
        if self._archive.closed < number:
            await Agreement(self._node, self._schedule, self._plan, self._archive, summand).reach()
        return self._archive.decision(number)

    def was_root(self, number: int) -> bool:
        return Agreement.was_root(self._node, number)

    def __enter__(self) -> Self:
        self._serving = asyncio.create_task(self._archive.serve())
        _SERVING.add(self._serving)
        self._serving.add_done_callback(_SERVING.discard)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            self._serving.cancel()
