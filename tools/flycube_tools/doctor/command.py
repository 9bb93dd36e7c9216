"""The `doctor` command. It imports its libraries only when it runs."""

import json
from pathlib import Path
from typing import Annotated

import typer


def doctor(
    keys: Annotated[
        Path | None, typer.Option(help="The key's folder. Without it, no bus can be examined.")
    ] = None,
    port: Annotated[
        str | None, typer.Option(help="Check this data port, and look for no other board.")
    ] = None,
    drive: Annotated[
        Path | None, typer.Option(help="Check this drive, and look for no other board.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result as one JSON value.")
    ] = False,
) -> None:
    """Check this computer and its boards, and say how to mend each fault."""
    from flycube_tools.doctor.examination import examine
    from flycube_tools.doctor.finding import describe

    findings = examine(keys, port, drive)
    healthy = all(finding.status != "fault" for finding in findings)
    document = {"ok": healthy, "findings": [vars(finding) for finding in findings]}
    print(json.dumps(document) if as_json else describe(findings))
    raise typer.Exit(0 if healthy else 1)


def register(app: typer.Typer) -> None:
    app.command()(doctor)
