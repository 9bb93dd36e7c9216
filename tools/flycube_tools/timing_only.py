"""What a timing-only run has in place of data and a network: their sizes and costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from flycube_payload import algorithms
from flycube_payload.compute import Work
from flycube_payload.data import Task, Tiles
from flycube_payload.learners.hollow import HollowLearner
from flycube_payload.node import Node, Weights
from flycube_payload.orbits.world import World
from flycube_payload.plan import GROUND_ID, Plan
from flycube_tools.mission import Mission
from flycube_tools.mission_power import allowing_for_pauses
from flycube_tools.workload import Workload, mission_id

_DECIDING_KEYS = {"seed", "satellites", "dataset", "data", "model", "training"}
_KEPT_FOOTPRINTS = 64


@dataclass(frozen=True)
class Footprint:
    """Small, and can be pickled. It suits every mission with the same `footprint_key`."""

    key: str
    task: Task
    synthetic: bool
    source: str
    learners: Mapping[int, HollowLearner]


_measured: dict[str, Footprint] = {}


def footprint_key(mission: Mission) -> str:
    return mission.model_dump_json(include=_DECIDING_KEYS)


def footprint_of(mission: Mission) -> Footprint:
    """Loads the data and PyTorch, unless this process has measured the same key lately."""
    key = footprint_key(mission)
    if key not in _measured:
        if len(_measured) == _KEPT_FOOTPRINTS:
            del _measured[next(iter(_measured))]
        _measured[key] = _measure(mission)
    return _measured[key]


def _measure(mission: Mission) -> Footprint:
    from flycube_payload.learners.sgd import SgdLearner  # Loads PyTorch.

    workload = Workload.prepare(mission)
    task, settings = workload.dataset.task, mission.training
    shares: dict[int, Tiles | None] = {GROUND_ID: None, **workload.split.shares}
    # Only a share that is smaller than a batch changes what a step costs.
    by_batch: dict[int, SgdLearner] = {}
    learners, buffers = {}, SgdLearner(mission, task, None).buffers()
    for node_id, tiles in shares.items():
        samples = len(tiles or ())
        batch = min(samples, settings.batch_size)
        real = by_batch[batch] = by_batch.get(batch) or SgdLearner(mission, task, tiles)
        buffer_work, measured = real.measuring_work(), min(samples, settings.statistics_tiles)
        if buffer_work.samples:
            buffer_work = Work(buffer_work.flops / buffer_work.samples * measured, measured)
        learners[node_id] = HollowLearner(
            real.size,
            tuple(real.tensor_sizes),
            samples,
            real.training_work(1),
            buffers,
            buffer_work,
        )
    return Footprint(footprint_key(mission), task, workload.synthetic, workload.source, learners)


class TimedWorkload:
    """Stands where a `Workload` does, and cannot score."""

    def __init__(self, mission: Mission, world: World | None, footprint: Footprint) -> None:
        if footprint.key != footprint_key(mission):
            raise ValueError("This footprint was measured for another mission.")
        self._mission = mission
        self._world = world
        self._learners = footprint.learners
        self.synthetic = footprint.synthetic
        self.source = footprint.source
        self.mission_id = mission_id(mission, footprint.task)

    @cached_property
    def _flown_plan(self) -> Plan:
        if self._mission.power.generation_w is None:
            return self._mission
        return allowing_for_pauses(self._mission, self._world)

    async def fly(self, node: Node) -> Weights:
        await algorithms.fly_learner(node, self._flown_plan, self._learners[node.id])
        return {}
