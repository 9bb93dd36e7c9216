"""`flycube power characterize`: runs the steps, then saves the profile and the report."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from flycube_payload.errors import InputError
from flycube_payload.power.profile import MODES, PowerProfile
from flycube_tools.power import profiles
from flycube_tools.power.emulated_bench import EmulatedBench
from flycube_tools.power.recorder import EMULATED_NOTE
from flycube_tools.power.recording import recording_to
from flycube_tools.power.serial_bench import SerialBench
from flycube_tools.power.stepping import Stepper, draws_mw
from flycube_tools.progress import say
from flycube_tools.report import style

COLUMNS = ("Mode", "Draw mW", "Mean mW", "Spread mW", "Peak mW", "On the air")
#: A load that adds less than this to idle is not on the measured supply.
_LEAST_RISE = 1.02


def characterize(
    open_bench: Callable[[ExitStack], EmulatedBench | SerialBench],
    out: Path,
    channels: Sequence[str],
    settle_s: float,
    duration_s: float,
) -> dict[str, Any]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Delete it, or choose another --out.")
    with recording_to(out / "log.csv") as recorder, ExitStack() as stack:
        bench = open_bench(stack)
        stepper = Stepper(bench.subject, recorder, settle_s, duration_s)
        bench.run(recorder, lambda: stepper.run(channels, lambda mode: say(f"Mode {mode}")))
        draws = draws_mw(stepper.stints)
        if min(draws.values()) <= 0:
            raise InputError(
                "A mode draws nothing, or less. Are Vin+ and Vin- the wrong way round?"
            )
    doubts = [
        f"The draw in {mode} is no higher than idle, so the {part} is not on the measured supply. "
        "The profile is not marked as measured."
        for mode, part in (("tx", "radio"), ("training", "computer that trained"))
        if draws.get(mode, math.inf) < _LEAST_RISE * draws["idle"]
    ]
    notes = ([EMULATED_NOTE] if recorder.fidelity == "emulated" else []) + doubts
    profile_path = out / "profile.toml" if draws.keys() == set(MODES) else None
    if profile_path:
        name = f"{out.resolve().name} ({recorder.fidelity})"
        rounded = {mode: round(mw, 2) for mode, mw in draws.items()}
        profiles.save(profile_path, PowerProfile(name, rounded, measured=not notes))
    else:
        notes.append(
            "Nothing was transmitted, so there is no profile: the bench file's [radio] must "
            "confirm the load and name frequency_khz."
        )
    result = {
        "fidelity": recorder.fidelity,
        "modes": {m: {"draw_mw": draws[m], **vars(stint)} for m, stint in stepper.stints.items()},
        "notes": notes,
        "profile": profile_path and str(profile_path),
        "log": str(recorder.path),
        "report": str(out / "report.html"),
    }
    (out / "summary.json").write_text(json.dumps({"format_version": 1} | result, indent=2))
    (out / "report.html").write_text(_page(result, stepper), encoding="utf-8")
    return result


def table_rows(result: dict[str, Any]) -> list[list[str]]:
    powers = ("draw_mw", "mean_mw", "spread_mw", "peak_mw")
    return [
        [mode, *(f"{values[key]:,.1f}" for key in powers), f"{values['air_fraction']:.1%}"]
        for mode, values in result["modes"].items()
    ]


def describe(result: dict[str, Any]) -> str:
    rows = [COLUMNS, *table_rows(result)]
    lines = [f"{row[0]:12}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in rows]
    files = ", ".join(result[key] for key in ("profile", "report", "log") if result[key])
    return "\n".join([*lines, *result["notes"], f"Wrote {files}."])


def _page(result: dict[str, Any], stepper: Stepper) -> str:
    trace = stepper.trace

    def line(name: str, colour: str, start_s: float, end_s: float) -> style.Figure:
        points = [(at_s, mw) for at_s, mw in trace if start_s < at_s <= end_s]
        return {
            "name": name,
            "mode": "lines",
            "line": {"color": colour, "width": 1},
            "x": [at_s for at_s, _ in points],
            "y": [None if math.isnan(mw) else round(mw, 1) for _, mw in points],
        }

    lines = [line("settling (dropped)", "#c3c9d1", 0, math.inf)] + [
        line(mode, colour, stint.start_s, stint.end_s)
        for (mode, stint), colour in zip(stepper.stints.items(), style.PALETTE, strict=False)
    ]
    figure = style.figure(
        lines,
        420,
        xaxis={"title": {"text": "Time (s)"}},
        yaxis={"title": {"text": "Power (mW)"}, "rangemode": "tozero"},
    )
    loader = PackageLoader("flycube_tools.power", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return pages.get_template("modes.html.jinja").render(
        result=result,
        columns=COLUMNS,
        rows=table_rows(result),
        figure=figure,
        plotly_js=get_plotlyjs(),
    )
