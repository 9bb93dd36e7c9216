"""Saves, loads and scores a mission's model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from flycube_payload.classifier import make_classifier
from flycube_payload.data import Dataset, Task, Tiles
from flycube_payload.errors import InputError, refuse_newer
from flycube_payload.node import Weights
from flycube_payload.plan import Plan

FORMAT_VERSION = 1
#: The most that a classifier takes at once.
BATCH_TILES = 64
# safetensors writes several keys in random order; with one, equal models make equal files.
_METADATA_KEY = "flycube"


class _Versioned(BaseModel):
    format: int


class _Metadata(_Versioned):
    plan: Plan
    classes: tuple[str, ...]
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    synthetic: bool


@dataclass(frozen=True)
class TrainedModel:
    weights: Weights
    plan: Plan
    task: Task
    synthetic: bool


def save_model(path: Path, weights: Weights, plan: Plan, task: Task, synthetic: bool) -> None:
    metadata = _Metadata(
        format=FORMAT_VERSION,
        plan=Plan(**{name: getattr(plan, name) for name in Plan.model_fields}),
        classes=task.classes,
        shape=task.shape,
        synthetic=synthetic,
    )
    # A folder on one node is no part of the model, and would make the nodes' files differ.
    text = metadata.model_dump_json(exclude={"plan": {"data": {"new_tiles"}, "timing_only": True}})
    # safetensors copies an array's memory as it lies, whatever its strides.
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in weights.items()}
    draft = path.with_name(path.name + ".part")
    try:
        draft.write_bytes(save(tensors, {_METADATA_KEY: text}))
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write the model {path}: {error.strerror}.") from error


def load_model(path: Path) -> TrainedModel:
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY, "")
            version = _Versioned.model_validate_json(text).format
            refuse_newer(f"The model {path}", version, FORMAT_VERSION)
            weights = {name: file.get_tensor(name) for name in file.offset_keys()}
        metadata = _Metadata.model_validate_json(text)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"Cannot read the model {path}: {error}.") from error
    except ValidationError as error:
        raise InputError(f"{path} lacks the description that FLyCube saves in a model.") from error
    task = Task(metadata.classes, metadata.shape)
    return TrainedModel(weights, metadata.plan, task, metadata.synthetic)


def accuracy(plan: Plan, task: Task, weights: Weights, tiles: Tiles) -> float:
    """The fraction of `tiles` labelled rightly. Their classes must be the task's, in order."""
    classifier = make_classifier(plan, task, weights)
    right = 0
    for start in range(0, len(tiles), BATCH_TILES):
        pixels, labels = tiles.batch(slice(start, start + BATCH_TILES))
        right += int(np.count_nonzero(classifier.logits(pixels).argmax(axis=1) == labels))
    return right / len(tiles)


def score(model: TrainedModel, dataset: Dataset) -> float:
    """Accuracy on all of other data, matching classes by name, in any letter case."""
    known = model.task.classes
    if unknown := dataset.classes_outside(known):
        origin = "It learned synthetic tiles of" if model.synthetic else "Its classes are"
        raise InputError(
            f"The model does not know the classes {', '.join(unknown)}. "
            f"{origin} {', '.join(known)}."
        )
    if dataset.shape != model.task.shape:
        taken, given = ("x".join(map(str, shape)) for shape in (model.task.shape, dataset.shape))
        raise InputError(
            f"The model takes tiles of {taken} (height, width, channels), and these are {given}."
        )
    everything = Tiles(dataset.with_classes(known), np.arange(len(dataset)))
    return accuracy(model.plan, model.task, model.weights, everything)
