"""The options of `flycube power record` and `characterize`. The work is imported on use."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flycube_payload.errors import InputError

Port = Annotated[
    str | None, typer.Option(help="The logger's data port. Default: the one Pico on USB.")
]
Emulated = Annotated[
    bool, typer.Option("--emulated", help="Use the emulator, in virtual time, and no hardware.")
]
Seed = Annotated[int, typer.Option(help="With --emulated: varies the noise.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON value.")]


def _check_times(*times_s: float | None) -> None:
    if any(time_s is not None and not math.isfinite(time_s) for time_s in times_s):
        raise InputError("A time must be a number of seconds.")


def record(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="The CSV file to make.")],
    port: Port = None,
    emulated: Emulated = False,
    duration: Annotated[
        float | None,
        typer.Option(min=0.1, metavar="SECONDS", help="Default: until Ctrl-C; emulated, 60."),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Log a Pico power logger's sensors, with a live display."""
    _check_times(duration)
    if emulated and port:
        raise InputError("Give either --port or --emulated.")
    from rich.console import Console

    from flycube_tools.power.live_display import totals_table
    from flycube_tools.power.recording import record_emulated, record_port

    done = record_emulated(log, duration, seed) if emulated else record_port(log, port, duration)
    if not done.rows:
        raise InputError("Stopped before the first reading. Nothing was written.")
    summary = done.summary()
    if as_json:
        print(json.dumps(summary))
    else:
        Console().print(totals_table(done))
        print(*summary["notes"], f"Wrote {log}.", sep="\n")


def characterize(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder for the profile, report and log.")
    ] = Path("power-profile"),
    bench: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The bench file that has the satellite.")
    ] = None,
    node: Annotated[int | None, typer.Option(help="Its id, if the bench has several.")] = None,
    port: Port = None,
    channels: Annotated[
        list[str] | None,
        typer.Option("--channel", help="A channel that feeds the satellite. Several are added."),
    ] = None,
    emulated: Emulated = False,
    draws: Annotated[
        str | None,
        typer.Option(metavar="PROFILE", help="With --emulated: the true draws. Default: paper."),
    ] = None,
    settle: Annotated[
        float, typer.Option(min=0, max=600, metavar="SECONDS", help="Dropped from each mode.")
    ] = 5.0,
    duration: Annotated[
        float, typer.Option(min=1, max=3600, metavar="SECONDS", help="Measured in each mode.")
    ] = 20.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Step a FLyCube through idle, transmit, training and both, and save its power profile."""
    _check_times(settle, duration)
    if emulated == bool(bench) or (emulated and (port or node is not None)) or (bench and draws):
        raise InputError("Give either --bench (with --node, --port) or --emulated (with --draws).")
    from flycube_tools.power import characterizing, profiles
    from flycube_tools.power.emulated_bench import EmulatedBench
    from flycube_tools.power.serial_bench import SerialBench

    open_bench = (
        partial(SerialBench, path=bench, node=node, port=port)
        if bench
        else partial(EmulatedBench, draw_mw=profiles.load(draws or "paper").draw_mw, seed=seed)
    )
    result = characterizing.characterize(open_bench, out, channels or [], settle, duration)
    print(json.dumps(result) if as_json else characterizing.describe(result))


def register(app: typer.Typer) -> None:
    app.command()(record)
    app.command()(characterize)
