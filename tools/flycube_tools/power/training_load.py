"""The real learner, as a load. Run as a program on a payload, it trains until its input ends."""

import asyncio
import sys
import threading
from collections.abc import Callable

import numpy as np

from flycube_payload.compute import Work, WorkerComputer
from flycube_payload.data import Tiles, open_dataset
from flycube_payload.learners import make_learner
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream
from flycube_payload.settings.data import DataSettings
from flycube_payload.settings.training import ModelSettings, TrainingSettings

READY = "flycube training load ready"
_BATCH_TILES = 16


def training_step() -> tuple[Work, Callable[[], object]]:
    """One batch of LeNet5 on generated tiles, and what it is charged in virtual time."""
    plan = Plan(
        data=DataSettings(tile_px=64, synthetic_tiles=4 * _BATCH_TILES),
        model=ModelSettings(name="lenet5"),
        training=TrainingSettings(batch_size=_BATCH_TILES),
    )
    dataset = open_dataset(None, plan)
    learner = make_learner(plan, dataset.task, Tiles(dataset, np.arange(len(dataset))))
    model, random = learner.first_model(), stream(0, "power")
    return learner.training_work(1), lambda: learner.train(model, 1, 0.0, random)


async def _train_until_input_ends() -> None:
    computer, (work, job) = WorkerComputer(), training_step()
    await computer.run(work, job)
    print(READY, flush=True)
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    while reader.is_alive():
        await computer.run(work, job)


if __name__ == "__main__":
    asyncio.run(_train_until_input_ends())
