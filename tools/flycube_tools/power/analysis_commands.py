"""The options of `flycube power report` and `budget`. The work is imported on use."""

import typer


def register(app: typer.Typer) -> None:
    pass
