"""What ten times the satellites cost: a day of FedBuffSat, timing only, in a fresh process each."""

from time import process_time
from typing import NamedTuple

from flycube_tools.benchmarks import Metric
from flycube_tools.benchmarks.fresh_process import in_fresh_process
from flycube_tools.benchmarks.peak_memory import peak_mib
from flycube_tools.mission import Mission
from flycube_tools.runner import run_mission
from flycube_tools.timing_only import Footprint, footprint_of

FIDELITY = "modelled"
PEER = "the same mission with a tenth of the satellites"
SATELLITES = 1000
HOURS = 24
_PLANES = 10
_NO_LIMIT = 100_000


class _Cost(NamedTuple):
    time_s: float
    peak_mib: float
    #: Above what the process held once it had imported everything.
    added_mib: float
    updates: int


def _mission(satellites: int, seed: int) -> Mission:
    return Mission.model_validate(
        {
            "seed": seed,
            "satellites": satellites,
            "ground_station": True,
            "fidelity": FIDELITY,
            "timing_only": True,
            "stop_at_limit": True,
            "time_limit_s": HOURS * 3600,
            "orbits": {
                "source": "walker",
                "profile": "paper",
                "links": "none",
                "planes": _PLANES,
                "hours": HOURS,
            },
            "data": {"tile_px": 28, "synthetic_tiles": 50 * satellites},
            "algorithm": {"name": "fedbuff-sat", "rounds": _NO_LIMIT},
            # Rounds close ten times as often, and the default bound would drop most updates.
            "ground": {"max_staleness": _NO_LIMIT},
            "codec": {"name": "fp32"},
        }
    )


def _fly(mission: Mission, footprint: Footprint) -> _Cost:
    """From the orbits to the summary."""
    baseline_mib, began_s = peak_mib(), process_time()
    result = run_mission(mission, quiet=True, footprint=footprint)
    result.summary()
    time_s, all_mib = process_time() - began_s, peak_mib()
    senders = [sender for closed in result.logbook.rounds for sender in closed.contributors]
    if left_out := set(mission.satellite_ids).difference(senders):
        raise RuntimeError(f"{len(left_out)} satellites took no part.")
    return _Cost(time_s, all_mib, all_mib - baseline_mib, len(senders))


def measure(seed: int) -> dict[str, Metric]:
    missions = [_mission(count, seed) for count in (SATELLITES, SATELLITES // 10)]
    ours, peer = (in_fresh_process(_fly, one, footprint_of(one)) for one in missions)
    units = {"time_s": "s", "peak_mib": "MiB", "added_mib": "MiB", "updates": "updates"}
    return {
        name: Metric(ours=getattr(ours, name), peer=getattr(peer, name), unit=unit)
        for name, unit in units.items()
    }
