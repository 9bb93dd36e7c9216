"""Goodput of a 200 kB object at SF7/500 kHz, with authentication and beacons on."""

import asyncio
from random import Random
from statistics import harmonic_mean

from flycube_bus.rates import airtime_us
from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_payload.store import Store
from flycube_tools.benchmarks import Metric

FIDELITY = "emulated"
PEER = "stop-and-wait with the FLyCube authors' timings"
OBJECT_BYTES = 200_000
#: Which frames are lost moves one transfer's time by about 1%.
_RUNS = 5
_CASES = {"clean": (0.0, 1), "lossy": (0.1, 1), "broadcast": (0.0, 4), "very_lossy": (0.3, 1)}

_PEER_DATA_BYTES = 248
_PEER_FRAME_S = airtime_us(_PEER_DATA_BYTES + 4, 7, 500, ldro=False) / 1e6
_PEER_ACK_S = 0.05 + airtime_us(5, 7, 500, ldro=False) / 1e6
#: adafruit_rfm9x's wait for an acknowledgement, without the random pause that it then adds.
_PEER_TIMEOUT_S = 0.5


async def _acknowledged(store: Store) -> None:
    while store.outgoing():
        await store.changed()


def transfer_s(loss: float, listeners: int, seed: int) -> float:
    """From queueing the object to its last acknowledgement."""
    data = Random(seed).randbytes(OBJECT_BYTES)
    recipients = range(1, listeners + 1)
    with Constellation(recipients, [0], LinkSettings(loss=loss), seed) as bench:
        bench.stores[0].post(recipients, "object", data)
        bench.loop.run(asyncio.wait_for(_acknowledged(bench.stores[0]), 3600))
        if any(bench.stores[node].incoming_data(0, "object") != data for node in recipients):
            raise RuntimeError("The object arrived damaged.")
        return bench.loop.now_s - bench.ready_s


def stop_and_wait_s(loss: float, listeners: int, seed: int) -> float:
    """The peer pays for nothing but airtime and its own waits, and serves listeners in turn."""
    random, total_s = Random(seed), 0.0
    for _ in range(listeners * -(-OBJECT_BYTES // _PEER_DATA_BYTES)):
        while random.random() < loss or random.random() < loss:
            total_s += _PEER_FRAME_S + _PEER_TIMEOUT_S
        total_s += _PEER_FRAME_S + _PEER_ACK_S
    return total_s


def measure(seed: int) -> dict[str, Metric]:
    metrics = {}
    for name, case in _CASES.items():
        seeds = range(seed * _RUNS, (seed + 1) * _RUNS)
        ours, peer = (
            harmonic_mean([OBJECT_BYTES / duration_s(*case, run) for run in seeds])
            for duration_s in (transfer_s, stop_and_wait_s)
        )
        metrics[name] = Metric(ours=ours, peer=peer, unit="B/s")
    return metrics
