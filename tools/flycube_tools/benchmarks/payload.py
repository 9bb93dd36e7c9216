"""Times the real learner on this machine, and writes the compute profile that fits."""

import platform
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np

from flycube_payload.compute import PI_ZERO_2W, ComputeProfile, Work
from flycube_payload.data import Tiles, open_dataset
from flycube_payload.errors import InputError
from flycube_payload.learners import make_learner
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream
from flycube_payload.settings.data import DataSettings
from flycube_payload.settings.training import ModelSettings, TrainingSettings
from flycube_tools import compute_profiles
from flycube_tools.benchmarks import Metric
from flycube_tools.progress import say

FIDELITY = "this machine, one thread"
PEER = f"the assumed {PI_ZERO_2W.name} profile"
#: Network, tile side and steps. Their work a tile spans 300 to 1, which separates the two terms.
_CASES = (("pi-cnn", 32, 20), ("pi-cnn", 64, 10), ("lenet5", 64, 10), ("resnet18", 64, 1))
_BATCH_TILES = 16
_REPEATS = 5


def time_training(network: str, tile_px: int, steps: int, seed: int) -> tuple[Work, float]:
    """What a stint is charged for, and the seconds that it takes."""
    plan = Plan(
        seed=seed,
        data=DataSettings(tile_px=tile_px, synthetic_tiles=4 * _BATCH_TILES),
        model=ModelSettings(name=network),
        training=TrainingSettings(batch_size=_BATCH_TILES, momentum=0),
    )
    dataset = open_dataset(None, plan)
    learner = make_learner(plan, dataset.task, Tiles(dataset, np.arange(len(dataset))))
    model, random, durations_s = learner.first_model(), stream(seed, "bench"), []
    for _ in range(1 + _REPEATS):
        start_s = time.perf_counter()
        learner.train(model, steps, 0.0, random)
        durations_s.append(time.perf_counter() - start_s)
    return learner.training_work(steps), median(durations_s[1:])  # The first compiles kernels.


def fit(name: str, timings: Sequence[tuple[Work, float]]) -> ComputeProfile:
    """The profile with the least squared relative error, and no negative term."""
    terms = np.array(
        [(work.flops / 1e9 / took_s, work.samples / took_s) for work, took_s in timings]
    )
    s_per_gflop, s_per_sample = np.linalg.lstsq(terms, np.ones(len(terms)))[0]
    if s_per_gflop <= 0 or s_per_sample < 0:
        s_per_gflop, s_per_sample = terms[:, 0].sum() / (terms[:, 0] ** 2).sum(), 0
    return ComputeProfile(name, float(1 / s_per_gflop), float(1000 * s_per_sample), measured=True)


def measure(seed: int, out: Path | None = None) -> dict[str, Metric]:
    """Without `out`, the profile gets the first free name in the current folder."""
    if out is None:
        paths = (Path(f"compute-profile-{number}.toml") for number in count(1))
        out = next(path for path in paths if not path.exists())
    elif out.exists():
        raise InputError(f"{out} exists already. Delete it, or choose another file.")
    elif not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist.")
    timings = {f"{case[0]}_{case[1]}px": time_training(*case, seed) for case in _CASES}
    profile = fit(f"{platform.node()} ({platform.machine()})", list(timings.values()))
    compute_profiles.save(out, profile)
    say(f"Wrote {out}. To charge a mission by it: --set compute={out}")
    return {
        "gflops": Metric(ours=profile.gflops, peer=PI_ZERO_2W.gflops, unit="GFLOP/s"),
        "ms_per_sample": Metric(
            ours=profile.ms_per_sample, peer=PI_ZERO_2W.ms_per_sample, unit="ms"
        ),
    } | {
        name: Metric(
            ours=1000 * took_s / work.samples,
            peer=1000 * PI_ZERO_2W.duration_s(work) / work.samples,
            unit="ms a tile",
        )
        for name, (work, took_s) in timings.items()
    }
