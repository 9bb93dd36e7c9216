"""`flycube predict`: labels images and prints each as its batch is done."""

import csv
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from flycube_ground.spreadsheet import as_text
from flycube_payload.classifier import make_classifier
from flycube_payload.data.files import File, archived_files, archives_at, loose_files
from flycube_payload.data.pictures import is_image
from flycube_payload.errors import InputError
from flycube_payload.predictions import batches, predict_batch
from flycube_payload.trained import TrainedModel, load_model
from flycube_tools.progress import say
from flycube_tools.run_folder import model_path


class _Row(NamedTuple):
    name: str
    label: str
    confidence: float


def print_predictions(
    run_or_model: Path, paths: Sequence[Path], form: Literal["table", "json", "csv"]
) -> None:
    """Raises InputError at the end if some images could not be read."""
    model = load_model(run_or_model if run_or_model.is_file() else model_path(run_or_model))
    faults: list[str] = []
    with ExitStack() as resources:
        files = [file for path in paths for file in _find_images(path, resources)]
        if model.synthetic:
            say("This model was trained on synthetic tiles.")
        rows = _predict(model, files, faults)
        if form == "json":
            print(json.dumps([row._asdict() for row in rows]))
        elif form == "csv":
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(_Row._fields)
            writer.writerows((as_text(r.name), as_text(r.label), r.confidence) for r in rows)
        else:
            width = max(map(len, model.task.classes))
            for row in rows:
                print(f"{row.label:{width}}  {row.confidence:6.1%}  {row.name}")
    if faults:
        heading = f"{len(faults)} of {len(files)} images have no label."
        raise InputError("\n".join([heading, *faults]))


def _find_images(path: Path, resources: ExitStack) -> list[File]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    images = list(filter(is_image, loose_files(path))) or [
        file
        for archive in archives_at(path)
        for file in filter(is_image, archived_files(archive, resources))
    ]
    if not images:
        raise InputError(f"Found no images in {path}. Give images, or folders or ZIPs of them.")
    return images


def _predict(model: TrainedModel, files: list[File], faults: list[str]) -> Iterator[_Row]:
    classifier = make_classifier(model.plan, model.task, model.weights)
    for batch in batches(iter(files)):
        results = predict_batch(classifier, model.task.shape, batch)
        for file, result in zip(batch, results, strict=True):
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                name = str(file).encode(errors="replace").decode()
                yield _Row(name, model.task.classes[result.label], round(result.confidence, 4))
