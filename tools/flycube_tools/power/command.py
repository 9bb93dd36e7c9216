"""The `flycube power` group."""

import typer

from flycube_tools.power import analysis_commands, bench_commands

power_app = typer.Typer(help="Measure power, and budget it for an orbit.", no_args_is_help=True)
bench_commands.register(power_app)
analysis_commands.register(power_app)


def register(app: typer.Typer) -> None:
    app.add_typer(power_app, name="power")
