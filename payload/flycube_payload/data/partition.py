"""Holds out the test tiles and shares the rest among the satellites."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flycube_payload.data.dataset import Dataset, Indices, Tiles
from flycube_payload.data.owners import by_folder, by_writer
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream


@dataclass(frozen=True)
class Split:
    test: Tiles
    #: By satellite id. A ground station has no share.
    shares: Mapping[int, Tiles]


def split(dataset: Dataset, plan: Plan, on_board: bool = False) -> Split:
    """`on_board` lets by-folder data be only the folder of the node that opened it."""
    if on_board and _is_own_folder(dataset, plan):
        if not plan.data.classes:
            raise InputError(
                "This node sees only its own folder, so the mission must list every class in "
                'data.classes, such as ["Forest", "River"].'
            )
        # No observer flies along, so holding tiles out would only waste them.
        own = Tiles(dataset, np.arange(len(dataset)))
        return Split(Tiles(dataset, own.indices[:0]), dict.fromkeys(plan.satellite_ids, own))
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
    random = stream(plan.seed, "partition")
    if plan.data.partition == "by-writer":
        shares = by_writer(dataset.origins, np.concatenate(training), plan, random)
    elif plan.data.partition == "by-folder":
        shares = by_folder(dataset.origins, np.concatenate(training), plan)
    else:
        shares = _PARTITIONS[plan.data.partition](training, plan, random)
    return Split(
        Tiles(dataset, test),
        {
            node_id: Tiles(dataset, np.sort(share))
            for node_id, share in zip(plan.satellite_ids, shares, strict=True)
        },
    )


def _is_own_folder(dataset: Dataset, plan: Plan) -> bool:
    names = dataset.origins.owner_names
    # A lone satellite's named folder is the whole set, which an observer splits too.
    is_whole_set = len(names) > 1 or (plan.satellites == 1 and any(names))
    return plan.data.partition == "by-folder" and not is_whole_set


def _uses_official_test(dataset: Dataset, plan: Plan) -> bool:
    for_testing = dataset.origins.for_testing
    return bool(plan.data.official_test and for_testing.any() and not for_testing.all())


def _hold_out(dataset: Dataset, plan: Plan) -> tuple[Indices, list[Indices]]:
    """The test tiles, and each class's training tiles in random order."""
    random = stream(plan.seed, "test")
    official = _uses_official_test(dataset, plan)
    test, training = [], []
    for label in range(len(dataset.classes)):
        members = random.permutation(np.flatnonzero(dataset.labels == label))
        if official:
            held = dataset.origins.for_testing[members]
        else:
            count = min(max(1, round(len(members) * plan.data.test_fraction)), len(members) - 1)
            held = np.arange(len(members)) < count
        test.append(members[held])
        training.append(members[~held])
    return np.sort(np.concatenate(test)), [members for members in training if len(members)]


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
