"""The commands that fetch, describe and label tiles. Each imports its own libraries."""

import json
from pathlib import Path
from typing import Annotated

import typer

from flycube_payload.errors import InputError
from flycube_tools.board_commands import AsJson

data_app = typer.Typer(help="Download or describe a data set.", no_args_is_help=True)


@data_app.command()
def download(
    name: Annotated[str, typer.Argument(help="eurosat, eurosat-ms, cifar10 or mnist.")],
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to fill. Default: data/NAME.")
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A web folder that holds the same files by name."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a public data set, and check it against its published checksum."""
    from flycube_tools.downloading import download_set

    folder = to or Path("data", name)
    files = download_set(name, folder, mirror)
    document = json.dumps({"folder": str(folder), "files": list(map(str, files))})
    print(document if as_json else f"Ready. Use it with --data {folder}")


@data_app.command()
def describe(
    path: Annotated[Path, typer.Argument(help="Anything that --data takes.")],
    tile_px: Annotated[
        int, typer.Option(min=0, max=256, help="Resize tiles, as data.tile_px does.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Show a data set's tiles, classes and owners, as a mission would read them."""
    from flycube_tools.describing import describe_data, description_text

    facts = describe_data(path, tile_px)
    print(json.dumps(facts) if as_json else description_text(facts))


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="RUN_OR_MODEL", help="A run's folder, or a model's file.")
    ],
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Images, or folders or ZIPs of them.")
    ],
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")] = False,
) -> None:
    """Label images with a trained model."""
    if as_json and as_csv:
        raise InputError("Choose --json or --csv, not both.")
    from flycube_tools.predicting import print_predictions

    print_predictions(model, paths, "json" if as_json else "csv" if as_csv else "table")


def register(app: typer.Typer) -> None:
    app.add_typer(data_app, name="data")
    app.command()(predict)
