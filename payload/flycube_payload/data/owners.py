"""Shares that follow who made the tiles: writers, or the satellites' own folders."""

import re

import numpy as np

from flycube_payload.data.dataset import Indices, Origins
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan


def by_writer(
    origins: Origins, training: Indices, plan: Plan, random: np.random.Generator
) -> list[Indices]:
    owners = origins.owners[training]
    writers = random.permutation([n for n in np.unique(owners) if origins.owner_names[n]])
    needed = plan.satellites * max(1, plan.data.writers_per_satellite)
    if len(writers) < needed:
        raise InputError(
            f"data.partition = 'by-writer' needs {needed} writers for {plan.satellites} "
            f"satellites, and the data has {len(writers)}. LEAF's JSON files name their writers."
        )
    if plan.data.writers_per_satellite:
        writers = writers[:needed]
    hands = (writers[first :: plan.satellites] for first in range(plan.satellites))
    return [training[np.isin(owners, hand)] for hand in hands]


def by_folder(origins: Origins, training: Indices, plan: Plan) -> list[Indices]:
    """The satellites take the folders in order, with numbers in their names read as numbers."""
    owners = origins.owners[training]
    folders = sorted(np.unique(owners), key=lambda n: _natural_order(origins.owner_names[n]))
    names = [origins.owner_names[number] for number in folders]
    if len(folders) != plan.satellites or not all(names):
        raise InputError(
            f"data.partition = 'by-folder' needs a folder of class folders for each of "
            f"{plan.satellites} satellites. Those with tiles to train on: "
            f"{', '.join(filter(None, names)) or 'none'}. Change the folders or `satellites`."
        )
    return [training[owners == number] for number in folders]


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
