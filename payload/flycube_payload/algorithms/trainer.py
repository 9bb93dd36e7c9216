"""A satellite's local steps between two exchanges, in stints that a reboot does not undo."""

import asyncio
from functools import partial

from flycube_payload.algorithms.replica import Replica
from flycube_payload.learners import Learner
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream


class Trainer:
    """Always takes the planned number of steps, so the model does not depend on any clock."""

    def __init__(self, node: Node, plan: Plan, learner: Learner, model: Replica) -> None:
        self._node = node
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
        plan, learner = self._plan, self._learner
        while (remaining := plan.training.local_steps - self._steps) > 0:
            steps = min(remaining, plan.training.checkpoint_steps)
            # These steps span one turn of the constellation, which ends at the next poll.
            position = self.base_round + plan.satellites * self._steps / plan.training.local_steps
            progress = min(1.0, position / plan.algorithm.rounds)
            random = stream(plan.seed, "batches", self._node.id, self.base_round, self._steps)
            job = partial(learner.train, self.model.vector, steps, progress, random)
            await self._node.compute("train", learner.training_work(steps), job)
            self._steps += steps
            with self._node.checkpoint() as step:
                self._save(step)

    def _save(self, step: Checkpoint) -> None:
        self.model.save(step)
        step.save("trainer", (self.base_round, self._steps))
