"""A satellite's local steps between two exchanges, in stints that a reboot does not undo."""

import asyncio
from dataclasses import dataclass
from functools import partial

from flycube_payload.aggregate import Vector
from flycube_payload.algorithms.replica import Replica
from flycube_payload.algorithms.stored_vector import StoredVector
from flycube_payload.learners import Learner
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream

#: Seeding a stream would be the dearest part of a hollow stint.
_NEVER_DRAWN = stream(0)


@dataclass(frozen=True)
class _Stints:
    node: Node
    plan: Plan
    learner: Learner
    base_round: int
    #: How many rounds pass between two of this satellite's exchanges.
    span_rounds: int
    steps: int
    #: How often this satellite has trained from this base before.
    repeat: int = 0

    async def take(self, vector: Vector, done: int) -> int:
        """One stint, after `done` steps. Returns how many are done then."""
        plan, settings = self.plan, self.plan.training
        steps = min(self.steps - done, settings.checkpoint_steps)
        position = self.base_round + self.span_rounds * done / self.steps
        progress = min(1.0, position / plan.algorithm.rounds)
        drawn = self.repeat * settings.local_steps + done
        random = _NEVER_DRAWN
        if not plan.timing_only:
            random = stream(plan.seed, "batches", self.node.id, self.base_round, drawn)
        job = partial(self.learner.train, vector, steps, progress, random)
        await self.node.compute("train", self.learner.training_work(steps), job)
        return done + steps


async def train_round(
    node: Node,
    plan: Plan,
    learner: Learner,
    vector: Vector,
    base_round: int,
    steps: int | None = None,
    repeat: int = 0,
) -> None:
    """One round's steps on the shared model in `vector`, or the rest of them after a reboot.

    The last stint is not saved, since the caller is about to save what comes of it.
    `steps` may be fewer than the local steps. Each `repeat` on one base draws other batches.
    """
    stints = _Stints(node, plan, learner, base_round, 1, steps or plan.training.local_steps, repeat)
    draft = StoredVector(node, "draft")
    *draft_of, done = node.restore("draft", (None, 0))
    if draft_of == [base_round, repeat]:
        await draft.copy_to(vector)
    else:
        done = 0
    while (done := await stints.take(vector, done)) < stints.steps:
        with node.checkpoint() as step:
            draft.save(step, vector)
            step.save("draft", (base_round, repeat, done))


class Trainer:
    """Always takes the planned number of steps, so the model does not depend on any clock."""

    def __init__(
        self, node: Node, plan: Plan, learner: Learner, model: Replica, span_rounds: int
    ) -> None:
        self._node = node
        self._span_rounds = span_rounds
        self._plan = plan
        self._learner = learner
        self._task: asyncio.Task[None] | None = None
        self.model = model
        #: The round that last changed the model, and the steps taken since.
        self.base_round: int
        self.base_round, self._steps = node.restore("trainer", (0, 0))

    def start(self) -> asyncio.Task[None]:
        """Train in the background, unless that has begun already."""
        self._task = self._task or asyncio.create_task(self._train())
        return self._task

    async def finish(self) -> None:
        await self.start()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def rebase(self, step: Checkpoint, closed_round: int) -> None:
        """Save the model as this round left it. The next steps are then due."""
        self.base_round, self._steps, self._task = closed_round, 0, None
        self._save(step)

    async def _train(self) -> None:
        steps = self._plan.training.local_steps
        stints = _Stints(
            self._node, self._plan, self._learner, self.base_round, self._span_rounds, steps
        )
        while self._steps < steps:
            self._steps = await stints.take(self.model.vector, self._steps)
            with self._node.checkpoint() as step:
                self._save(step)

    def _save(self, step: Checkpoint) -> None:
        self.model.save(step)
        step.save("trainer", (self.base_round, self._steps))
