"""The options of `flycube power record` and `characterize`. The work is imported on use."""

import typer


def register(app: typer.Typer) -> None:
    pass
