"""A mission's learning problem: its tiles, who holds which, and how a model is scored."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flycube_payload import algorithms, trained
from flycube_payload.data import Dataset, Split, Tiles, open_dataset, split
from flycube_payload.node import Node, Weights
from flycube_payload.plan import Plan
from flycube_tools.mission import Mission
from flycube_tools.progress import say, show_decoding


@dataclass(frozen=True)
class Workload:
    mission: Mission
    dataset: Dataset
    split: Split

    @classmethod
    def prepare(cls, mission: Mission) -> "Workload":
        dataset = _open(mission.dataset, mission)
        return cls(mission, dataset, split(dataset, mission))

    @property
    def synthetic(self) -> bool:
        return self.dataset.synthetic

    @property
    def source(self) -> str:
        return "synthetic" if self.synthetic else str(self.mission.dataset)

    @property
    def held_out(self) -> Tiles:
        return self.split.test

    @cached_property
    def mission_id(self) -> str:
        """A digest of what the nodes must agree on. Paths and ports may differ between them."""
        plan = self.mission.model_dump_json(include=set(Plan.model_fields))
        return hashlib.sha256(f"{plan}{self.dataset.task}".encode()).hexdigest()[:6]

    async def fly(self, node: Node) -> Weights:
        tiles = self.split.shares.get(node.id)
        return await algorithms.fly(node, self.mission, self.dataset.task, tiles)

    def score(self, weights: Weights) -> float:
        return trained.accuracy(self.mission, self.dataset.task, weights, self.held_out)

    def save(self, path: Path, weights: Weights) -> None:
        trained.save_model(path, weights, self.mission, self.dataset.task, self.synthetic)


def load_weights(path: Path) -> Weights:
    return trained.load_model(path).weights


def evaluate_model(path: Path, data: Path) -> tuple[float, int]:
    """A saved model's accuracy on all of `data`, and the number of tiles."""
    model = trained.load_model(path)
    dataset = _open(data, model.plan)
    if model.synthetic:
        say("This model was trained on synthetic tiles.")
    return trained.score(model, dataset), len(dataset)


def _open(path: Path | None, plan: Plan) -> Dataset:
    with show_decoding() as progress:
        return open_dataset(path, plan, progress)
