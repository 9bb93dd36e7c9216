"""AutoFLSat for the closed-form learner: one round adds all statistics, and the root solves."""

from functools import partial

from flycube_payload.algorithms.hierarchy import Rounds
from flycube_payload.closed_form.coding import Coder, OtherFeatures
from flycube_payload.closed_form.counting import Tally
from flycube_payload.closed_form.features import Features
from flycube_payload.closed_form.solver import Head, solve, solving_work
from flycube_payload.closed_form.statistics import CountedTwice, merging_work
from flycube_payload.codecs.wire import DecodingFailure
from flycube_payload.data.dataset import Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.node import Node, Weights
from flycube_payload.plan import Plan

#: About what a coded mean or entry of the factor takes at the default step.
_NUMBER_BYTES = 0.5


async def fly(node: Node, plan: Plan, task: Task, tiles: Tiles | None) -> Weights:
    """Play this node's part from its last checkpoint, and return the mission's final model."""
    features = Features(plan, task)
    await node.compute("seed", features.setup_work, lambda: features.fingerprint)
    totals = _Totals(node, plan, task, tiles, features)
    with Rounds(node, plan) as rounds:
        decision = await rounds.decide(1, totals)
        weights = {**features.weights, **(await totals.head(decision.result)).weights}
        if rounds.was_root(1):
            node.close_round(1, lambda: weights, sorted(decision.contributors))
    return weights


class _Totals:
    """The `Summand` of statistics."""

    def __init__(
        self, node: Node, plan: Plan, task: Task, tiles: Tiles | None, features: Features
    ) -> None:
        self._node, self._settings, self._tiles = node, plan.features, tiles
        self._shape = classes, width = len(task.classes), features.width
        self._coder = Coder(features.fingerprint, classes, width)
        self._tally = Tally(node, plan, task, features)
        self._total = self._tally.statistics
        self.message_bytes = round(_NUMBER_BYTES * width * (width / 2 + classes))

    async def prepare(self, window_s: float) -> None:
        if self._tiles is not None:
            await self._tally.count(self._tiles, self._settings.max_tiles or len(self._tiles))

    async def begin(self) -> None:
        self._total = self._tally.statistics

    async def add(self, data: bytes) -> None:
        work = self._coder.decoding_work + merging_work(*self._shape)
        try:
            self._total = await self._node.compute(
                "aggregate", work, lambda: self._coder.decode(data).statistics().merged(self._total)
            )
        except CountedTwice as reason:
            raise DecodingFailure(str(reason)) from None

    async def encode(self) -> bytes:
        encode = partial(self._coder.encode, self._total, self._settings.step_sigmas)
        return await self._node.compute("encode", self._coder.encoding_work, encode)

    async def conclude(self) -> bytes:
        job = partial(solve, self._total, self._settings.shrinkage)
        solution = await self._node.compute("aggregate", solving_work(*self._shape), job)
        encode = partial(self._coder.encode_head, solution)
        return await self._node.compute("encode", self._coder.head_work, encode)

    async def check(self, result: bytes) -> None:
        await self.head(result)

    async def head(self, result: bytes) -> Head:
        decode = partial(self._coder.decode_head, result)
        try:
            return await self._node.compute("decode", self._coder.head_work, decode)
        except OtherFeatures as error:
            # A result has a majority's features, so no better one will come.
            raise InputError(
                f"Satellite {self._node.id} has other features than most. "
                "Install the same release and the same backbone weights on every node."
            ) from error
