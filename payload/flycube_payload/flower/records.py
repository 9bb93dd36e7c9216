"""Finds models and metrics in a message's content, of the Message API or a legacy client."""

from collections.abc import Iterator

from flwr.app import Array, ArrayRecord, RecordDict
from flwr.common.constant import SType

from flycube_payload.node import Weights


def arrays_in(content: RecordDict) -> Iterator[Array]:
    for record in content.array_records.values():
        yield from record.values()


def array_bytes(content: RecordDict) -> int:
    return sum(len(array.data) for array in arrays_in(content))


def is_numpy(array: Array) -> bool:
    return array.stype == SType.NUMPY and bool(array.data)


def model_in(content: RecordDict) -> ArrayRecord | None:
    return next(iter(content.array_records.values()), None)


def weights_of(model: ArrayRecord) -> Weights:
    return {name: array.numpy() for name, array in model.items() if is_numpy(array)}


def metric(content: RecordDict, name: str) -> float | None:
    """A legacy client's metrics are in a ConfigRecord."""
    for record in content.values():
        if isinstance(value := record.get(name), int | float):
            return value
    return None


def examples(content: RecordDict) -> int:
    """How many a reply says that it used, or 0."""
    return max(0, int(metric(content, "num-examples") or metric(content, "num_examples") or 0))
