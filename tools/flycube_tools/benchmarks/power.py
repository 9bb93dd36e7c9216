"""Reporting a day's power log at 100 Hz, beside merely loading it."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from flycube_payload.seeds import stream
from flycube_tools.benchmarks import Metric
from flycube_tools.benchmarks.fresh_process import in_fresh_process
from flycube_tools.benchmarks.peak_memory import peak_mib
from flycube_tools.power import log_format
from flycube_tools.power.log_report import report

FIDELITY = "modelled"
PEER = "numpy.loadtxt, reading the same two-channel log"
RATE_HZ = 100
_DAY_S = 86_400
_CHANNELS = ("bus", "payload")
_DISTINCT_READINGS = 50_000


def write_log(path: Path, duration_s: int, seed: int) -> None:
    random = stream(seed, "power log")
    volts = random.normal(5, 0.02, (_DISTINCT_READINGS, len(_CHANNELS)))
    milliamps = random.uniform(40, 650, volts.shape)
    readings = [
        ",".join(f"{v:.4f},{ma:.2f},{v * ma:.1f}" for v, ma in zip(*row, strict=True))
        for row in zip(volts.tolist(), milliamps.tolist(), strict=True)
    ]
    with path.open("w", encoding="utf-8") as file:
        file.write(log_format.header(_CHANNELS, FIDELITY))
        file.writelines(
            f"{(row + 1) / RATE_HZ:.3f},{row},{readings[row % len(readings)]}\n"
            for row in range(duration_s * RATE_HZ)
        )


def _ours(path: Path) -> float:
    return float(report(path)["channels"][_CHANNELS[-1]]["mean_mw"])


def _loadtxt(path: Path) -> float:
    return float(np.loadtxt(path, delimiter=",", skiprows=2)[:, -1].mean())


def _timed(mean_mw: Callable[[Path], float], path: Path) -> tuple[float, float, float]:
    before_mib, began_s = peak_mib(), process_time()
    return mean_mw(path), process_time() - began_s, peak_mib() - before_mib


def compare(duration_s: int, seed: int) -> dict[str, Metric]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "power.csv"
        write_log(path, duration_s, seed)
        our_mw, our_s, our_mib = in_fresh_process(_timed, _ours, path)
        peer_mw, peer_s, peer_mib = in_fresh_process(_timed, _loadtxt, path)
    if not np.isclose(our_mw, peer_mw, rtol=1e-6):
        raise RuntimeError(f"Our mean is {our_mw} mW, and numpy's is {peer_mw} mW.")
    return {
        "time_s": Metric(ours=our_s, peer=peer_s, unit="s"),
        "peak_mib": Metric(ours=our_mib, peer=peer_mib, unit="MiB"),
    }


def measure(seed: int) -> dict[str, Metric]:
    return compare(_DAY_S, seed)
