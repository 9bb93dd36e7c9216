"""The commands that list passes and eclipses. Each imports its own libraries."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from flycube_payload.errors import InputError
from flycube_tools.board_commands import AsJson

Form = Literal["table", "json", "csv"]

OrbitFile = Annotated[
    Path | None,
    typer.Option("--orbits", metavar="FILE", help="TLEs, or OMMs as JSON, CSV, XML or KVN."),
]
Walker = Annotated[
    str | None,
    typer.Option(
        metavar="KIND,PLANES,PER_PLANE,KM,DEG[,PHASING]",
        help="A Walker star or delta in place of a file, such as star,4,10,500,90.",
    ),
]
Chosen = Annotated[
    list[str] | None,
    typer.Option("--satellite", metavar="NAME", help="Only this satellite. May be repeated."),
]
Start = Annotated[
    str, typer.Option(metavar="TIME", help="ISO 8601, UTC unless it gives an offset; or now.")
]
Hours = Annotated[float, typer.Option(metavar="H", help="How long to look ahead.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")]


def passes(
    orbits: OrbitFile = None,
    walker: Walker = None,
    chosen: Chosen = None,
    places: Annotated[
        list[str] | None,
        typer.Option(
            "--station",
            metavar="LAT,LON[,METRES]",
            help="Degrees north and east, or the name of a paper's station. May be repeated.",
        ),
    ] = None,
    stations: Annotated[
        str | None,
        typer.Option(metavar="FILE|paper", help="A CSV table of stations, or the paper's 13."),
    ] = None,
    start: Start = "now",
    hours: Hours = 24,
    min_elevation: Annotated[float, typer.Option(metavar="DEG", help="The mask.")] = 10,
    frequency_mhz: Annotated[
        float, typer.Option(metavar="MHZ", help="The carrier, for the table's peak Doppler shift.")
    ] = 437,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the passes of satellites over ground stations."""
    from flycube_tools.orbit_listings import print_passes
    from flycube_tools.orbit_options import choose_sky, choose_stations

    form = _form(as_json, as_csv)
    sites = choose_stations(places or [], stations)
    if not 0 < frequency_mhz <= 1e9:
        raise InputError(f"--frequency-mhz must be above 0 and up to 1e9, not {frequency_mhz:g}.")
    sky = choose_sky(orbits, walker, chosen or [], start, hours)
    print_passes(sky, sites, min_elevation, frequency_mhz * 1e6, form)


def eclipses(
    orbits: OrbitFile = None,
    walker: Walker = None,
    chosen: Chosen = None,
    start: Start = "now",
    hours: Hours = 24,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the times that satellites spend in the Earth's shadow."""
    from flycube_tools.orbit_listings import print_eclipses
    from flycube_tools.orbit_options import choose_sky

    form = _form(as_json, as_csv)
    print_eclipses(choose_sky(orbits, walker, chosen or [], start, hours), form)


def _form(as_json: bool, as_csv: bool) -> Form:
    if as_json and as_csv:
        raise InputError("Choose --json or --csv, not both.")
    return "json" if as_json else "csv" if as_csv else "table"


def register(app: typer.Typer) -> None:
    app.command()(passes)
    app.command()(eclipses)
