"""The weighted mean of ResNet18-sized updates, by FedAvg's `RunningMean` and by Flower.

Each side has a fresh process and the same updates, as bytes in memory. Flower's function takes all
of them at once, and ours one at a time. Making them is not timed, and imports are not weighed.
Our time is the server's path from a message's bytes, with all its checks. Flower makes none.
"""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from flycube_payload.aggregate import RunningMean, Vector
from flycube_payload.algorithms.shared_model import pack_update, read_update
from flycube_payload.codecs.fp32 import Fp32DeltaCodec
from flycube_payload.seeds import stream
from flycube_tools.benchmarks import Metric
from flycube_tools.benchmarks.fresh_process import in_fresh_process
from flycube_tools.benchmarks.peak_memory import peak_mib

FIDELITY = "this computer"
PEER = "Flower's aggregate_inplace"
UPDATES = 8
MANY_UPDATES = 32
_REPEATS = 3
_BASE_DIGEST = 0


@dataclass(frozen=True)
class Updates:
    tensor_sizes: Sequence[int]
    count: int
    seed: int

    def __iter__(self) -> Iterator[tuple[Vector, int]]:
        """Each update, with its count of tiles."""
        for index in range(self.count):
            yield self.fill(index, np.empty(sum(self.tensor_sizes), np.float32)), self.tiles(index)

    def fill(self, index: int, vector: Vector) -> Vector:
        stream(self.seed, "aggregate", index).random(dtype=np.float32, out=vector)
        return vector

    def tiles(self, index: int) -> int:
        return 1000 + 500 * index


@dataclass(frozen=True)
class Merged:
    mean: Vector
    #: Processor time, which other programs disturb less than they do the clock.
    time_s: float
    peak_mib: float


def _ours(updates: Updates, repeats: int) -> Merged:
    before_mib, times_s = peak_mib(), []
    for _ in range(repeats):
        mean = None  # Frees the last repeat's.
        mean, time_s = _merge(updates)
        times_s.append(time_s)
    assert mean is not None
    return Merged(mean, min(times_s), peak_mib() - before_mib)


def _message(codec: Fp32DeltaCodec, updates: Updates, index: int) -> bytes:
    """Filled in place, so that the sender's copies are not weighed as the server's."""
    size = sum(updates.tensor_sizes)
    head = pack_update(codec.encode(np.empty(0, np.float32)), _BASE_DIGEST, updates.tiles(index))
    message = bytearray(len(head) + 4 * size)
    message[: len(head)] = head
    updates.fill(index, np.frombuffer(message, "<f4", offset=len(head)))
    return cast(bytes, message)


def _merge(updates: Updates) -> tuple[Vector, float]:
    size = sum(updates.tensor_sizes)
    codec = Fp32DeltaCodec(size)
    started_s = time.process_time()
    mean = RunningMean(np.zeros(size, np.float32), 0)
    time_s = time.process_time() - started_s
    for index in range(updates.count):
        message = _message(codec, updates, index)
        started_s = time.process_time()
        update = read_update(codec, message, _BASE_DIGEST)
        mean.add(update.pieces, update.weight)
        time_s += time.process_time() - started_s
        del message, update
    started_s = time.process_time()
    return mean.finish(), time_s + time.process_time() - started_s


def _flowers(updates: Updates, repeats: int) -> Merged:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
    from flwr.server.strategy.aggregate import aggregate_inplace

    before_mib, results, times_s = peak_mib(), [], []
    ends = np.cumsum(updates.tensor_sizes)[:-1]
    for update, tiles in updates:
        parameters = ndarrays_to_parameters(np.split(update, ends))
        results.append((cast(Any, None), FitRes(Status(Code.OK, ""), parameters, tiles, {})))
        del update
    for _ in range(repeats):
        tensors = []  # Frees the last repeat's.
        started_s = time.process_time()
        tensors = aggregate_inplace(results)
        times_s.append(time.process_time() - started_s)
    grown_mib = peak_mib() - before_mib
    return Merged(np.concatenate(tensors), min(times_s), grown_mib)


def compare(tensor_sizes: Sequence[int], seed: int) -> dict[str, Metric]:
    few, many = (Updates(tensor_sizes, count, seed) for count in (UPDATES, MANY_UPDATES))
    ours = in_fresh_process(_ours, few, _REPEATS)
    peer = in_fresh_process(_flowers, few, _REPEATS)
    many_mib = in_fresh_process(_ours, many, 1).peak_mib
    if not np.allclose(ours.mean, peer.mean, rtol=1e-6, atol=0):
        raise RuntimeError("Our mean and Flower's differ by more than float32's rounding.")
    return {
        "time_s": Metric(ours=ours.time_s, peer=peer.time_s, unit="s"),
        "peak_mib": Metric(ours=ours.peak_mib, peer=peer.peak_mib, unit="MiB"),
        f"peak_{MANY_UPDATES}_updates_mib": Metric(
            ours=many_mib, peer=ours.peak_mib, unit=f"MiB; the peer is ours with {UPDATES}"
        ),
    }


def measure(seed: int) -> dict[str, Metric]:
    # Here, so that the measured processes do not load PyTorch.
    from flycube_payload.data import Task
    from flycube_payload.learners import make_learner
    from flycube_payload.plan import Plan

    plan = Plan.model_validate({"model": {"name": "resnet18"}})
    task = Task(tuple("0123456789"), (64, 64, 3))
    return compare(make_learner(plan, task, None).tensor_sizes, seed)
