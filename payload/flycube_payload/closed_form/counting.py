"""A satellite's own statistics, gathered in stints. No reboot or later pass counts a tile twice."""

import hashlib
from functools import partial

import numpy as np
from numpy.typing import NDArray

from flycube_payload.closed_form.features import Features
from flycube_payload.closed_form.seed_features import Floats
from flycube_payload.closed_form.statistics import Statistics, merging_work
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Indices, Pixels, Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.node import Checkpoint, Node
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream

FORMAT_VERSION = 1
#: Tiles whose features are stored for gradient rounds, which hold them all in memory.
KEPT_TILES = 8192
_STINT_TILES = 256
_STINT_BYTES = 4 * 2**20
_HASH_FLOPS_PER_BYTE = 1

Digests = NDArray[np.uint64]


class Tally:
    """Every tile that this node has counted, in this pass and all earlier ones."""

    def __init__(self, node: Node, plan: Plan, task: Task, features: Features) -> None:
        self._node = node
        self._plan = plan
        self._features = features
        self._tile_bytes = int(np.prod(task.shape))
        self._shape = classes, width = len(task.classes), features.width
        own = [node.id] if node.id in plan.satellite_ids else []
        self.statistics = Statistics.empty(classes, width, *own)
        self._stints, self._pass, self._offered, self._cursor, self._taken = 0, 0, 0, 0, 0
        if state := node.restore("tally"):
            self._restore(*state)

    async def count(self, tiles: Tiles, limit: int) -> None:
        """Count up to `limit` unseen tiles in this pass, chosen at random."""
        node, plan = self._node, self._plan
        if self._pass != plan.features.pass_number:
            self._pass, self._cursor, self._taken = plan.features.pass_number, 0, 0
        if self._offered != len(tiles):
            # The folder changed while the payload was off, and with it the order.
            self._offered, self._cursor = len(tiles), 0
        order = stream(plan.seed, "tally", node.id).permutation(len(tiles))
        seen = np.frombuffer(self._joined("digests"), "<u8")
        stint = max(1, min(_STINT_TILES, _STINT_BYTES // self._tile_bytes))
        while self._cursor < len(tiles) and self._taken < limit:
            chosen = order[self._cursor : self._cursor + min(stint, limit - self._taken)]
            hashing = len(chosen) * self._tile_bytes * _HASH_FLOPS_PER_BYTE + len(seen)
            pixels, labels, digests = await node.compute(
                "train", Work(hashing, len(chosen)), partial(_read_unseen, tiles, chosen, seen)
            )
            work = merging_work(*self._shape, len(labels))
            work += Work(flops=len(labels) * self._features.tile_flops)
            values, statistics = await node.compute(
                "train", work, partial(self._with_tiles, pixels, labels)
            )
            self._cursor += len(chosen)
            self._taken += len(labels)
            with node.checkpoint() as step:
                if plan.algorithm.name != "merge":
                    room = slice(max(KEPT_TILES - len(seen), 0))
                    self._append(step, "features", values[room].astype("<f4").tobytes())
                    self._append(step, "labels", labels[room].astype("<i8").tobytes())
                self._append(step, "digests", digests.astype("<u8").tobytes())
                self._stints += 1
                self.statistics = statistics
                self._save(step)
            seen = np.concatenate([seen, digests])

    def kept(self) -> tuple[Floats, Indices]:
        """The features and labels stored for gradient rounds."""
        features = np.frombuffer(self._joined("features"), "<f4")
        return features.reshape(-1, self._shape[1]), np.frombuffer(self._joined("labels"), "<i8")

    def _with_tiles(self, pixels: Pixels, labels: Indices) -> tuple[Floats, Statistics]:
        with np.errstate(all="ignore"):
            values = self._features(pixels)
        if not np.isfinite(values).all():
            raise InputError("The backbone gives features that are not finite. Check its file.")
        return values, self.statistics.with_tiles(values, labels)

    def _append(self, step: Checkpoint, name: str, data: bytes) -> None:
        if data:
            step.save_bytes(f"tally/{name}/{self._stints}", data)

    def _joined(self, name: str) -> bytes:
        parts = (self._node.restore_bytes(f"tally/{name}/{n}") for n in range(self._stints))
        return b"".join(part or b"" for part in parts)

    def _save(self, step: Checkpoint) -> None:
        place = self._stints, self._pass, self._offered, self._cursor, self._taken
        held = self.statistics
        step.save(
            "tally", (FORMAT_VERSION, self._features.fingerprint, place, held.counts.tolist())
        )
        step.save_bytes("tally/moments", np.vstack([held.means, held.scatter]).astype("<f8").data)

    def _restore(
        self, version: int, fingerprint: bytes, place: list[int], counts: list[int]
    ) -> None:
        if (version, fingerprint) != (FORMAT_VERSION, self._features.fingerprint):
            raise InputError(
                "The store holds statistics from another release or other backbone weights. "
                "Put those back, or start with a new store."
            )
        self._stints, self._pass, self._offered, self._cursor, self._taken = place
        classes, width = self._shape
        moments = np.frombuffer(self._node.restore_bytes("tally/moments") or b"", "<f8")
        means, scatter = np.split(moments.reshape(classes + width, width), [classes])
        self.statistics = Statistics(self.statistics.contributors, np.array(counts), means, scatter)


def _read_unseen(tiles: Tiles, chosen: Indices, seen: Digests) -> tuple[Pixels, Indices, Digests]:
    """Tiles are known by their pixels, so a renamed or copied file is not new."""
    pixels, labels = tiles.batch(chosen)
    hashes = b"".join(hashlib.sha256(tile.tobytes()).digest()[:8] for tile in pixels)
    digests, firsts = np.unique(np.frombuffer(hashes, "<u8"), return_index=True)
    unseen = ~np.isin(digests, seen)
    return pixels[firsts[unseen]], labels[firsts[unseen]], digests[unseen]
