"""Holds out the test tiles and shares the rest among the satellites."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flycube_payload.data.dataset import Dataset, Indices, Tiles
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream


@dataclass(frozen=True)
class Split:
    test: Tiles
    #: By satellite id. A ground station has no share.
    shares: Mapping[int, Tiles]


def split(dataset: Dataset, plan: Plan) -> Split:
    if len(dataset.classes) < 2:
        raise InputError(
            f"The data has only the class {dataset.classes[0]!r}; training needs two or more."
        )
    test, training = _hold_out(dataset, plan)
    training_count = sum(map(len, training))
    if training_count < plan.satellites or len(test) == 0:
        raise InputError(
            f"{len(dataset)} tiles are too few: data.test_fraction = {plan.data.test_fraction} "
            f"leaves {len(test)} for testing and {training_count} for {plan.satellites} satellites."
        )
    shares = _PARTITIONS[plan.data.partition](training, plan, stream(plan.seed, "partition"))
    return Split(
        Tiles(dataset, test),
        {
            node_id: Tiles(dataset, np.sort(share))
            for node_id, share in zip(plan.satellite_ids, shares, strict=True)
        },
    )


def _hold_out(dataset: Dataset, plan: Plan) -> tuple[Indices, list[Indices]]:
    """The test tiles, and each class's training tiles in random order."""
    random = stream(plan.seed, "test")
    test, training = [], []
    for label in range(len(dataset.classes)):
        members = random.permutation(np.flatnonzero(dataset.labels == label))
        held = min(max(1, round(len(members) * plan.data.test_fraction)), len(members) - 1)
        test.append(members[:held])
        training.append(members[held:])
    return np.sort(np.concatenate(test)), training


def _iid(classes: list[Indices], plan: Plan, random: np.random.Generator) -> list[Indices]:
    return np.array_split(random.permutation(np.concatenate(classes)), plan.satellites)


def _dirichlet(classes: list[Indices], plan: Plan, random: np.random.Generator) -> list[Indices]:
    parts = []
    for members in classes:
        fractions = random.dirichlet([plan.data.dirichlet_alpha] * plan.satellites)
        parts.append(np.split(members, np.rint(fractions.cumsum()[:-1] * len(members)).astype(int)))
    shares = [np.concatenate(share) for share in zip(*parts, strict=True)]
    # A small alpha can leave a satellite nothing to train on.
    for poor in range(plan.satellites):
        if len(shares[poor]) == 0:
            rich = int(np.argmax([len(share) for share in shares]))
            shares[poor], shares[rich] = shares[rich][:1], shares[rich][1:]
    return shares


def _by_class(classes: list[Indices], plan: Plan, random: np.random.Generator) -> list[Indices]:
    needed = math.ceil(len(classes) / plan.satellites)
    each = min(max(plan.data.classes_per_satellite, needed), len(classes))
    dealt = np.resize(random.permutation(len(classes)), (plan.satellites, each))
    parts: list[list[Indices]] = [[] for _ in dealt]
    for label, members in enumerate(classes):
        holders = np.flatnonzero((dealt == label).any(axis=1))
        if len(members) < len(holders):
            raise InputError(
                f"data.partition = 'by-class' shares a class among {len(holders)} satellites, "
                f"but it has only {len(members)} training tiles."
            )
        for holder, part in zip(holders, np.array_split(members, len(holders)), strict=True):
            parts[holder].append(part)
    return [np.concatenate(share) for share in parts]


_PARTITIONS = {"iid": _iid, "dirichlet": _dirichlet, "by-class": _by_class}
