"""A finished run in words: its headline, and what its figures assume."""

from statistics import fmean
from typing import TYPE_CHECKING

from rich.filesize import decimal

from flycube_payload import closed_form, flower
from flycube_payload.algorithms import planned_rounds
from flycube_payload.orbits.world import World
from flycube_tools.units import duration_text, energy_text

if TYPE_CHECKING:
    from flycube_tools.result import RunResult


def assumptions(result: "RunResult") -> list[str]:
    """What a reader must know before quoting a figure."""
    profile = result.mission.compute_profile
    lines = []
    if not result.finished:
        cause = "its time limit or the contact plan's end"
        if result.mission.byte_limit and result.logbook.bytes_on_air >= result.mission.byte_limit:
            cause = "its byte limit"
        if result.interrupted:
            cause = "Ctrl-C"
        lines.append(
            f"The run stopped at {cause}, with "
            f"{len(result.logbook.closings_s)} of {planned_rounds(result.mission)} rounds closed."
        )
    if result.mission.timing_only:
        lines.append("Timing only: work and messages have their sizes, and nothing is learned.")
        if result.mission.codec.name not in ("fp32", "lattice"):
            lines.append("This codec's lengths are those of a random update: an estimate.")
    elif result.workload.synthetic:
        lines.append("The tiles are synthetic, so the accuracy says nothing about real images.")
    if result.mission.training.learner == "closed-form":
        lines += closed_form.assumptions(result.mission)
    if result.mission.flower.app:
        lines += flower.assumptions(result.mission)
    if "alone" in (result.mission.algorithm.name, result.mission.fello.mode):
        lines.append("This is the baseline: one satellite trained alone, on its own tiles.")
    if result.mission.fello.mode == "centralised":
        lines.append("This is the baseline: raw tiles were sent to the edge, which trained.")
    if result.mission.fidelity == "hardware":
        lines.append("Times are real, on this computer and whatever answered on the serial ports.")
    else:
        lines.append(
            f"Computing is charged by the {profile.name} profile ({profile.gflops:g} GFLOP/s, "
            f"plus {profile.ms_per_sample:g} ms a sample): "
            + ("measured." if profile.measured else "an assumption, not a measurement.")
        )
    if result.world:
        lines.append(_link_assumption(result.world))
    lines.append(
        f"Power figures come from {result.power.name}: "
        + ("measured." if result.power.measured else "an assumption, not a measurement.")
    )
    if result.logbook.batteries:
        power = result.mission.power
        lines.append(
            f"Panels give {power.generation_w:g} W over an orbit, to a lossless battery of "
            f"{power.battery_wh:g} Wh. Planning is {'on' if power.planning else 'off'}."
        )
    if result.mission.dead:
        dead = ", ".join(map(str, sorted(set(result.mission.dead))))
        lines.append(f"Dead from the start, and left out of the means: satellite {dead}.")
    return lines


def headline(result: "RunResult") -> str:
    if result.accuracy is None:
        kind = (
            "timing only"
            if result.mission.timing_only
            else "no accuracy"
            if result.weights
            else "no model"
        )
        outcome = f"{kind}, {len(result.logbook.closings_s):,} rounds closed"
    elif result.held_out_samples is None:
        outcome = f"{result.accuracy:.1%} accuracy by the Flower app's own evaluation"
    else:
        outcome = (
            f"{result.accuracy:.1%} accuracy on {result.held_out_samples:,} held-out "
            f"{'synthetic tiles' if result.workload.synthetic else 'tiles'}"
        )
    return (
        f"{result.mission.name}, {result.mission.fidelity} fidelity: {outcome}\n"
        f"{duration_text(result.mission_time_s)} of mission time, "
        f"{decimal(result.logbook.bytes_on_air)} on air, "
        f"{energy_text(result.energy_wh)} for each satellite"
    ) + _battery_line(result)


def _battery_line(result: "RunResult") -> str:
    if not (batteries := result.logbook.batteries.values()):
        return ""
    return (
        f"\nLeast charge {min(one.least_charge for one in batteries):.1%}, "
        f"brown-outs {sum(one.brownouts for one in batteries)}, paused for "
        f"{duration_text(fmean(one.paused_s for one in batteries))} on average"
    )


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
