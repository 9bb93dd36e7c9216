"""A finished run, and the figures that follow from its logbook."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from flycube_payload.node import Weights
from flycube_payload.orbits.world import World
from flycube_payload.power.profile import MODES, PowerProfile
from flycube_tools import result_text
from flycube_tools.fello_figures import fello_figures
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.power.modes import time_in_modes_s, time_in_modes_until_s
from flycube_tools.run_folder import SUMMARY_VERSION
from flycube_tools.spans import Spans, as_spans
from flycube_tools.timing_only import TimedWorkload
from flycube_tools.workload import Workload


@dataclass(frozen=True)
class RunResult:
    mission: Mission
    workload: Workload | TimedWorkload
    logbook: Logbook
    weights: Weights
    accuracy: float | None
    mission_time_s: float
    wall_time_s: float
    world: World | None = None
    #: False if `stop_at_limit` or Ctrl-C ended the run.
    finished: bool = True
    interrupted: bool = False

    @property
    def held_out_samples(self) -> int | None:
        if not isinstance(self.workload, Workload) or self.mission.algorithm.name == "flower":
            return None
        return len(self.workload.held_out)

    def sending(self, node_id: int) -> Spans:
        return as_spans(self.logbook.sending[node_id], self.mission_time_s)

    def computing(self, node_id: int, activity: str | None = None) -> Spans:
        """One activity, or all of them."""
        names = self._activities.get(node_id, []) if activity is None else [activity]
        pairs = [pair for name in names for pair in self.logbook.computing.get((node_id, name), ())]
        return as_spans(pairs, self.mission_time_s)

    @cached_property
    def _activities(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for node_id, name in self.logbook.computing:
            names.setdefault(node_id, []).append(name)
        return names

    @cached_property
    def _busy(self) -> dict[int, tuple[Spans, Spans]]:
        """Each living satellite's sending and computing."""
        return {node: (self.sending(node), self.computing(node)) for node in self.living_satellites}

    @property
    def living_satellites(self) -> list[int]:
        return [node for node in self.mission.satellite_ids if node not in self.mission.dead]

    @property
    def power(self) -> PowerProfile:
        return self.mission.power_profile

    def _modes_s(self, node_id: int, until_s: float) -> dict[str, float]:
        sending, computing = self._busy[node_id]
        return time_in_modes_s(sending.clip(max=until_s), computing.clip(max=until_s), until_s)

    @cached_property
    def energy_by_mode_wh(self) -> dict[int, dict[str, float]]:
        """For each living satellite. A station has mains power."""
        if batteries := self.logbook.batteries:  # They know of brown-outs and of jobs cut short.
            return {node_id: self.power.energy_wh(one.mode_s) for node_id, one in batteries.items()}
        return {
            node_id: self.power.energy_wh(self._modes_s(node_id, self.mission_time_s))
            for node_id in self.living_satellites
        }

    @property
    def round_duration_s(self) -> float | None:
        """The mean, each round starting as the last one closes. None if none closed."""
        closings_s = self.logbook.closings_s
        return max(closings_s) / len(closings_s) if closings_s else None

    @cached_property
    def idle_time_s(self) -> float | None:
        """How much of a round a satellite neither computes nor transmits: the mean of both."""
        closings_s = self.logbook.closings_s
        if not closings_s:
            return None
        idle_s = (self._modes_s(node, max(closings_s))["idle"] for node in self.living_satellites)
        return fmean(idle_s) / len(closings_s)

    @property
    def energy_wh(self) -> float:
        return fmean(sum(modes.values()) for modes in self.energy_by_mode_wh.values())

    @property
    def mode_time_s(self) -> dict[str, float]:
        """The mean for one satellite."""
        each = [self._modes_s(node, self.mission_time_s) for node in self.living_satellites]
        return {mode: fmean(times_s[mode] for times_s in each) for mode in MODES}

    def _energy_by_round_wh(self) -> list[float]:
        """One satellite's mean, from the start to the close of each scored round."""
        ends_s = np.array([closed.mission_time_s for closed in self.logbook.rounds], dtype=float)
        total_mj = np.zeros(len(ends_s))
        for node in self.living_satellites:
            times_s = time_in_modes_until_s(*self._busy[node], ends_s)
            total_mj += sum(self.power.draw_mw[mode] * times_s[mode] for mode in MODES)
        return list(map(float, total_mj / 3.6e6 / len(self.living_satellites)))

    @property
    def assumptions(self) -> list[str]:
        return result_text.assumptions(self)

    def headline(self) -> str:
        return result_text.headline(self)

    def _algorithm_figures(self) -> dict[str, float]:
        if self.mission.algorithm.name != "fello":
            return {}
        return fello_figures(self.mission, self.logbook, self.mission_time_s)

    def summary(self) -> dict[str, Any]:
        return {
            "format_version": SUMMARY_VERSION,
            "mission": self.mission.name,
            "fidelity": self.mission.fidelity,
            "seed": self.mission.seed,
            "data": self.workload.source,
            "held_out_samples": self.held_out_samples,
            "rounds": len(self.logbook.closings_s),
            "finished": self.finished,
            "accuracy": self.accuracy,
            "mission_time_s": self.mission_time_s,
            "bytes_on_air": self.logbook.bytes_on_air,
            "energy_wh": self.energy_wh,
            "mode_time_s": self.mode_time_s,
            "draw_mw": dict(self.power.draw_mw),
            "round_duration_s": self.round_duration_s,
            "idle_time_s": self.idle_time_s,
            **self._algorithm_figures(),
            "wall_time_s": self.wall_time_s,
            "assumptions": self.assumptions,
            "batteries": [
                {
                    "satellite": node_id,
                    "least_charge": battery.least_charge,
                    "brownouts": battery.brownouts,
                    "paused_s": battery.paused_s,
                    "charge": [[round(t, 1), round(charge, 4)] for t, charge in battery.curve],
                }
                for node_id, battery in self.logbook.batteries.items()
            ],
            "history": [
                {
                    "round": closed.number,
                    "mission_time_s": closed.mission_time_s,
                    "bytes_on_air": closed.bytes_on_air,
                    "accuracy": closed.accuracy,
                    "energy_wh": energy_wh,
                    "contributors": len(closed.contributors),
                }
                for closed, energy_wh in zip(
                    self.logbook.rounds, self._energy_by_round_wh(), strict=True
                )
            ],
        }
