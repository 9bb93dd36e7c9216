"""How fast six emulated boards run while every host has more to send."""

import time
from random import Random

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_tools.benchmarks import Metric

FIDELITY = "emulated"
PEER = "the virtual time covered"
_NODES = range(6)
_SPAN_S = 600
#: More than the channel can carry in the span, even from a single node.
_OBJECT_BYTES = 1_600_000


def _saturate(seed: int, broadcast: bool) -> tuple[Metric, float]:
    with Constellation(_NODES[1:], _NODES[:1], LinkSettings(), seed) as constellation:
        for node_id, store in constellation.stores.items():
            others = [(node_id + step) % len(_NODES) for step in _NODES[1:]]
            data = Random(seed + node_id).randbytes(_OBJECT_BYTES)
            store.post(others if broadcast else others[:1], "load", data)
        began_s = time.perf_counter()
        constellation.loop.run_for(_SPAN_S)
        wall_s = time.perf_counter() - began_s
        airtime_s = sum(frame.end_s - frame.start_s for frame in constellation.transmissions)
    return Metric(ours=wall_s, peer=_SPAN_S, unit="s"), airtime_s


def measure(seed: int) -> dict[str, Metric]:
    ring, airtime_s = _saturate(seed, broadcast=False)
    return {
        "time_s": ring,
        "airtime_s": Metric(ours=airtime_s, peer=_SPAN_S, unit="s"),
        "broadcast_time_s": _saturate(seed, broadcast=True)[0],
    }
