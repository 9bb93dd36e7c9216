"""Orbital average power, and whether panels and a battery can supply it."""

from collections.abc import Mapping, Sequence
from typing import Any

from flycube_payload.power.battery import charge_after_wh
from flycube_payload.power.profile import PowerProfile
from flycube_payload.settings.power import PowerSettings
from flycube_tools.power.shadows import Shadows
from flycube_tools.units import duration_text, energy_text

Duties = Mapping[str, float]
_BISECTIONS = 30


def average_mw(duties: Duties, profile: PowerProfile) -> float:
    return round(sum(profile.draw_mw[mode] * duty for mode, duty in duties.items()), 6)


def demand(duties: Duties, profile: PowerProfile) -> dict[str, Any]:
    return {
        "oap_mw": average_mw(duties, profile),
        "duty": dict(duties),
        "draw_mw": dict(profile.draw_mw),
        "profile": profile.name,
        "measured": profile.measured,
    }


def supply(
    duties: Duties, profile: PowerProfile, settings: PowerSettings, dark: Sequence[Shadows]
) -> dict[str, Any]:
    """For the satellite whose battery is drawn lowest. The load is spread evenly in time."""
    assert settings.generation_w is not None
    generation_w, load_w = settings.generation_w, average_mw(duties, profile) / 1000
    usable_wh = settings.battery_wh * (1 - settings.charge_floor)
    # Past what the panels give, every orbit ends lower than the last, and there is no depth.
    steady_w = min(load_w, generation_w)
    worst = max(dark, key=lambda shadows: discharge_wh(shadows, generation_w, steady_w))
    depth_wh = discharge_wh(worst, generation_w, steady_w)
    most_w = generation_w
    for shadows in dark:
        most_w = _most_load_w(shadows, generation_w, usable_wh, most_w)
    return {
        "generation_w": generation_w,
        "battery_wh": settings.battery_wh,
        "charge_floor": settings.charge_floor,
        "orbit": worst.name,
        "eclipse_fraction": worst.fraction,
        "longest_eclipse_s": worst.longest_s,
        "margin_mw": (generation_w - load_w) * 1000,
        "depth_of_discharge": depth_wh / settings.battery_wh if load_w <= generation_w else None,
        "sustainable": load_w <= generation_w and depth_wh <= usable_wh,
        "max_training_duty": _most_training(duties, profile, most_w * 1000),
        "limited_by": "panels" if most_w == generation_w else "battery",
    }


def discharge_wh(shadows: Shadows, generation_w: float, load_w: float) -> float:
    """The furthest below full that the battery gets."""
    sunlit_w = generation_w / (1 - shadows.fraction)
    now_s = 0.0
    charge_wh = lowest_wh = 0.0  # Counted from full.
    # Twice, since the first time starts full, and may start part of the way through an eclipse.
    for offset_s in (0, shadows.duration_s):
        for start_s, end_s in shadows.eclipses_s:
            lit_s = offset_s + start_s - now_s
            charge_wh = charge_after_wh(charge_wh, sunlit_w - load_w, lit_s, full_wh=0)
            charge_wh = charge_after_wh(charge_wh, -load_w, end_s - start_s, full_wh=0)
            now_s, lowest_wh = offset_s + end_s, min(lowest_wh, charge_wh)
    return abs(lowest_wh)


def _most_load_w(shadows: Shadows, generation_w: float, usable_wh: float, high_w: float) -> float:
    if discharge_wh(shadows, generation_w, high_w) <= usable_wh:
        return high_w
    low_w = 0.0
    for _ in range(_BISECTIONS):
        middle_w = (low_w + high_w) / 2
        if discharge_wh(shadows, generation_w, middle_w) <= usable_wh:
            low_w = middle_w
        else:
            high_w = middle_w
    return low_w


def _most_training(duties: Duties, profile: PowerProfile, most_mw: float) -> float | None:
    """With the radio on as often as now, whether training or not. None if even 0 is too much."""
    sending = duties["tx"] + duties["training-tx"]
    never_mw = average_mw({"idle": 1 - sending, "tx": sending}, profile)
    always_mw = average_mw({"training": 1 - sending, "training-tx": sending}, profile)
    if always_mw <= most_mw:
        return 1.0
    return (most_mw - never_mw) / (always_mw - never_mw) if never_mw <= most_mw else None


def describe(found: dict[str, Any]) -> str:
    lines = [f"{'mode':12}{'duty':>8}{'draw mW':>10}{'share mW':>10}"]
    for mode, duty in found["duty"].items():
        draw_mw = found["draw_mw"][mode]
        lines.append(f"{mode:12}{duty:8.1%}{draw_mw:10,.0f}{duty * draw_mw:10,.0f}")
    lines.append(f"Orbital average power: {found['oap_mw']:,.0f} mW")
    lines += _supply_lines(found) if "margin_mw" in found else ["For a margin, add --generation-w."]
    kind = "measured" if found["measured"] else "an assumption, not a measurement of your satellite"
    return "\n".join([*lines, f"Draws come from {found['profile']}: {kind}."])


def _supply_lines(found: dict[str, Any]) -> list[str]:
    depth, most = found["depth_of_discharge"], found["max_training_duty"]
    return [
        f"Margin: {found['margin_mw']:+,.0f} mW on {found['generation_w']:g} W of generation",
        f"Eclipse: {found['eclipse_fraction']:.1%} of the time, for up to "
        f"{duration_text(found['longest_eclipse_s'])} ({found['orbit']})",
        "Depth of discharge: "
        + ("deeper every orbit, until" if depth is None else f"{depth:.1%} of")
        + f" the {energy_text(found['battery_wh'])} battery"
        + (" is flat" if depth is None else f"; {1 - found['charge_floor']:.0%} is allowed"),
        f"This load {'can' if found['sustainable'] else 'cannot'} be sustained.",
        "Largest training duty: "
        + ("none, as the load is too high without training" if most is None else f"{most:.1%}")
        + ("" if most == 1 else f" (limited by the {found['limited_by']})"),
    ]
