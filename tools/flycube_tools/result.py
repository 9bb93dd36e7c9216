"""A finished run, and the figures that follow from its logbook."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from rich.filesize import decimal

from flycube_payload import closed_form, flower
from flycube_payload.algorithms import planned_rounds
from flycube_payload.node import Weights
from flycube_payload.orbits.world import World
from flycube_payload.power.profile import MODES, PowerProfile
from flycube_tools.fello_figures import fello_figures
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.power.modes import time_in_modes_s, time_in_modes_until_s
from flycube_tools.run_folder import SUMMARY_VERSION
from flycube_tools.spans import Spans, as_spans
from flycube_tools.timing_only import TimedWorkload
from flycube_tools.units import duration_text, energy_text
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
    #: False if `stop_at_limit` ended the run.
    finished: bool = True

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
        """What a reader must know before quoting a figure."""
        profile = self.mission.compute_profile
        lines = []
        if not self.finished:
            cause = "its time limit or the contact plan's end"
            if self.mission.byte_limit and self.logbook.bytes_on_air >= self.mission.byte_limit:
                cause = "its byte limit"
            lines.append(
                f"The run stopped at {cause}, with "
                f"{len(self.logbook.closings_s)} of {planned_rounds(self.mission)} rounds closed."
            )
        if self.mission.timing_only:
            lines.append("Timing only: work and messages have their sizes, and nothing is learned.")
            if self.mission.codec.name not in ("fp32", "lattice"):
                lines.append("This codec's lengths are those of a random update: an estimate.")
        elif self.workload.synthetic:
            lines.append("The tiles are synthetic, so the accuracy says nothing about real images.")
        if self.mission.training.learner == "closed-form":
            lines += closed_form.assumptions(self.mission)
        if self.mission.flower.app:
            lines += flower.assumptions(self.mission)
        if "alone" in (self.mission.algorithm.name, self.mission.fello.mode):
            lines.append("This is the baseline: one satellite trained alone, on its own tiles.")
        if self.mission.fello.mode == "centralised":
            lines.append("This is the baseline: raw tiles were sent to the edge, which trained.")
        if self.mission.fidelity == "hardware":
            lines.append(
                "Times are real, on this computer and whatever answered on the serial ports."
            )
        else:
            lines.append(
                f"Computing is charged by the {profile.name} profile ({profile.gflops:g} GFLOP/s, "
                f"plus {profile.ms_per_sample:g} ms a sample): "
                + ("measured." if profile.measured else "an assumption, not a measurement.")
            )
        if self.world:
            lines.append(_link_assumption(self.world))
        lines.append(
            f"Power figures come from {self.power.name}: "
            + ("measured." if self.power.measured else "an assumption, not a measurement.")
        )
        if self.logbook.batteries:
            power = self.mission.power
            lines.append(
                f"Panels give {power.generation_w:g} W over an orbit, to a lossless battery of "
                f"{power.battery_wh:g} Wh. Planning is {'on' if power.planning else 'off'}."
            )
        if self.mission.dead:
            dead = ", ".join(map(str, sorted(set(self.mission.dead))))
            lines.append(f"Dead from the start, and left out of the means: satellite {dead}.")
        return lines

    def headline(self) -> str:
        if self.accuracy is None:
            kind = (
                "timing only"
                if self.mission.timing_only
                else "no accuracy"
                if self.weights
                else "no model"
            )
            outcome = f"{kind}, {len(self.logbook.closings_s):,} rounds closed"
        elif self.held_out_samples is None:
            outcome = f"{self.accuracy:.1%} accuracy by the Flower app's own evaluation"
        else:
            outcome = (
                f"{self.accuracy:.1%} accuracy on {self.held_out_samples:,} held-out "
                f"{'synthetic tiles' if self.workload.synthetic else 'tiles'}"
            )
        return (
            f"{self.mission.name}, {self.mission.fidelity} fidelity: {outcome}\n"
            f"{duration_text(self.mission_time_s)} of mission time, "
            f"{decimal(self.logbook.bytes_on_air)} on air, "
            f"{energy_text(self.energy_wh)} for each satellite"
        ) + self._battery_line()

    def _battery_line(self) -> str:
        if not (batteries := self.logbook.batteries.values()):
            return ""
        return (
            f"\nLeast charge {min(one.least_charge for one in batteries):.1%}, "
            f"brown-outs {sum(one.brownouts for one in batteries)}, paused for "
            f"{duration_text(fmean(one.paused_s for one in batteries))} on average"
        )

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


def _link_assumption(world: World) -> str:
    orbits = world.settings
    if orbits.profile == "paper":
        return (
            "The paper link profile grants the papers' assumptions, not what a radio can do: any "
            f"transfer takes {orbits.paper_transfer_s:g} s, or no time within a plane, whose ring "
            "is taken to be closed."
        )
    if orbits.profile == "optical":
        return (
            "The optical link profile models a laser for each pair in sight, which a FLyCube does "
            "not have. Its terminals' power is not modelled: sending is charged as by radio."
        )
    if world.sky is None:
        return f"Contacts are taken from the plan as given, with calls at {world.home_rate}."
    return (
        f"Rates come from a link budget ({orbits.tx_power_dbm:+g} dBm, {orbits.antenna_gain_dbi:g} "
        f"dBi at each end, {orbits.extra_loss_db:g} dB of extra loss, {orbits.frequency_mhz:g} "
        f"MHz), with calls at {world.home_rate}."
    )
