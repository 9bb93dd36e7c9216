"""`flycube data describe`: what a mission would find in a data set."""

from pathlib import Path
from typing import Any

import numpy as np

from flycube_payload.plan import Plan
from flycube_payload.settings.data import DataSettings
from flycube_tools.workload import open_with_progress

_OWNERS_SHOWN = 10


def describe_data(path: Path, tile_px: int) -> dict[str, Any]:
    dataset = open_with_progress(path, Plan(data=DataSettings(tile_px=tile_px)))
    origins = dataset.origins
    owners = zip(origins.owner_names, np.bincount(origins.owners).tolist(), strict=True)
    return {
        "samples": len(dataset),
        "shape": dataset.shape,
        "classes": dict(zip(dataset.classes, np.bincount(dataset.labels).tolist(), strict=True)),
        "official_test_samples": int(origins.for_testing.sum()),
        "owners": {name: count for name, count in owners if name},
    }


def description_text(facts: dict[str, Any]) -> str:
    height, width, bands = facts["shape"]
    lines = [f"{facts['samples']:,} tiles of {width}x{height} pixels. Bands: {bands}."]
    if facts["official_test_samples"]:
        lines.append(f"{facts['official_test_samples']:,} are in the set's own test split.")
    lines += _table("Classes", facts["classes"], len(facts["classes"]))
    if len(facts["owners"]) > 1:
        lines += _table("Writers or folders", facts["owners"], _OWNERS_SHOWN)
    return "\n".join(lines)


def _table(title: str, counts: dict[str, int], shown: int) -> list[str]:
    rows = list(counts.items())[:shown]
    width = max(len(name) for name, _ in rows)
    more = [f"  and {len(counts) - shown:,} more"] if len(counts) > shown else []
    return [f"{title} ({len(counts):,}):", *(f"  {name:{width}} {n:8,}" for name, n in rows), *more]
