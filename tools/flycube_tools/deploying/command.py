"""The command's options. It imports its own libraries, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from flycube_payload.errors import InputError


def deploy(
    bench_path: Annotated[Path, typer.Argument(metavar="BENCH", help="The bench file.")],
    source: Annotated[
        str | None, typer.Argument(metavar="[MISSION]", help="A mission file, or a bundled one.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The tiles to share out. Default: the mission's dataset.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the mission."),
    ] = None,
    board: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A board setting, as `flycube flash --set` takes."),
    ] = None,
    only: Annotated[
        list[int] | None, typer.Option("--node", metavar="ID", help="Only this Pi. Default: all.")
    ] = None,
    steered: Annotated[
        bool, typer.Option("--steered", help="MISSION is the fleet: fly what the console sends.")
    ] = False,
    no_flash: Annotated[
        bool, typer.Option("--no-flash", help="Leave the boards as they are.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the mission and each Pi; change nothing.")
    ] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Return to the previous release.")
    ] = False,
    collect: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Fetch the logs and models.")
    ] = None,
) -> None:
    """Install a mission on every Pi of a bench, roll it back, or collect its results."""
    if [source is not None, rollback, collect is not None].count(True) != 1:
        raise InputError("Give one of MISSION, --rollback and --collect.")
    if source is None and (data or overrides or board or steered or dry_run):
        raise InputError("--data, --set, --board, --steered and --dry-run need a MISSION.")
    from flycube_hil.bench_file import load_bench
    from flycube_tools.deploying import fleet

    bench = load_bench(bench_path)
    nodes = fleet.pis(bench, only or [])
    if source is not None:
        from flycube_tools.deploying.release import Release

        release = Release.prepare(bench, nodes, source, overrides or [], data, board or [], steered)
        print(*release.notes(), sep="\n", flush=True)
        job = fleet.rehearsing(release) if dry_run else fleet.installing(release, not no_flash)
    else:
        job = fleet.collecting(collect) if collect else fleet.rolling_back(bench, not no_flash)
    failed = []
    for node, succeeded, text in fleet.on_each(nodes, job):
        print(text, file=sys.stdout if succeeded else sys.stderr, flush=True)
        if not succeeded:
            failed.append(str(node.id))
    if failed:
        raise InputError(f"{len(failed)} of {len(nodes)} Pis failed: node {', '.join(failed)}.")


def register(app: typer.Typer) -> None:
    app.command()(deploy)
