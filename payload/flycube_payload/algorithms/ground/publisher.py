"""The server's exact model, and the coded versions of it that satellites are given.

Each version aims at the exact model, so what a codec leaves out is made up for by the next.
"""

from functools import partial

from flycube_payload.aggregate import VALUE_BYTES, Vector, add_into, mixing_work, pieces_of
from flycube_payload.algorithms.ground.downloads import Codecs, Download, VersionedModel
from flycube_payload.algorithms.stored_vector import StoredVector
from flycube_payload.codecs import DecodingFailure
from flycube_payload.codecs.wire import check_range
from flycube_payload.errors import InputError
from flycube_payload.learners import Learner
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan

#: In place of a version: the satellite refused a download, so it is sent a whole model.
UNKNOWN = -1
_EMPTY_DOWNLOAD_BYTES = 64


class Publisher:
    def __init__(self, node: Node, plan: Plan, learner: Learner, model: VersionedModel) -> None:
        self._node = node
        self._is_sparse = plan.codec.deltas_only
        self.codecs = Codecs.of(plan, learner)
        self.model = model
        self.exact = model.vector.copy()
        self._fp32_bytes = VALUE_BYTES * learner.size
        self._stored_exact = StoredVector(node, "exact")
        #: Bytes of all codings up to each version, from the oldest that can catch up by deltas.
        self._totals: list[int] = node.restore("totals", [0])
        self._newest: bytes = node.restore_bytes(f"coding/{model.round}") or b""
        self._expired: list[int] = []
        #: The download of `_newest`, which all satellites share.
        self._packed = b""

    @classmethod
    async def restore(cls, node: Node, plan: Plan, learner: Learner) -> "Publisher":
        publisher = cls(node, plan, learner, await VersionedModel.restore(node, learner))
        if publisher.model.round:
            await publisher._stored_exact.copy_to(publisher.exact)
        return publisher

    async def advance(self, change: Vector, rate: float) -> None:
        """Add to the exact model, and make the next version. Save it before making another."""
        model, exact = self.model, self.exact
        codec = self.codecs.delta if self._is_sparse else self.codecs.whole

        def code() -> bytes:
            add_into(exact, pieces_of(change), rate)
            check_range(exact)
            return codec.encode(exact - model.vector if self._is_sparse else exact)

        try:
            work = mixing_work(2 * len(exact)) + codec.encoding_work
            self._newest = coded = await self._node.compute("aggregate", work, code)
            await model.apply(self.codecs, b"" if self._is_sparse else coded, [coded])
        except DecodingFailure as failure:
            raise InputError(
                f"Training diverged: {failure}. "
                "Lower training.learning_rate or algorithm.server_rate."
            ) from None
        model.round += 1
        self._packed = b""
        self._totals.append(self._totals[-1] + len(coded))
        # Deltas that add up to more than a whole model would never be sent.
        kept_bytes = self._fp32_bytes if self._is_sparse else 0
        while len(self._totals) > 2 and self._totals[-1] - self._totals[0] > kept_bytes:
            del self._totals[0]
            self._expired.append(self._oldest)

    def save(self, step: Checkpoint) -> None:
        self.model.save_base(step)
        self._stored_exact.save(step, self.exact)
        step.save("totals", self._totals)
        step.save_bytes(f"coding/{self.model.round}", self._newest)
        while self._expired:
            step.forget(f"coding/{self._expired.pop()}")

    def starting_point(self, held: int) -> int:
        """Satellites with the same one can share a download. UNKNOWN stands for a whole model."""
        if held == self.model.round or not self.model.round:
            return self.model.round
        return held if self._is_sparse and held >= self._oldest else UNKNOWN

    def download_bytes(self, held: int) -> int:
        if (start := self.starting_point(held)) != UNKNOWN:
            size = self._totals[-1] - self._totals[start - self._oldest]
        else:
            size = self._fp32_bytes if self._is_sparse else len(self._newest)
        return _EMPTY_DOWNLOAD_BYTES + size

    async def download(self, held: int) -> bytes:
        model, start = self.model, self.starting_point(held)
        if start != UNKNOWN:
            deltas = [self._coding(version + 1) for version in range(start, model.round)]
            return Download(model.round, model.digest, deltas=deltas).pack()
        if not self._is_sparse:
            self._packed = self._packed or Download(model.round, model.digest, self._newest).pack()
            return self._packed
        codec = self.codecs.whole
        job = partial(codec.encode, model.vector)
        whole = await self._node.compute("encode", codec.encoding_work, job)
        return Download(model.round, model.digest, whole).pack()

    @property
    def _oldest(self) -> int:
        return self.model.round + 1 - len(self._totals)

    def _coding(self, version: int) -> bytes:
        if version == self.model.round:
            return self._newest
        return self._node.restore_bytes(f"coding/{version}") or b""
